import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** Copies the lines of a file to a topic, from where the stored offset says. */
public final class LineSource extends SourceConnector {
    private Map<String, String> settings;

    @Override
    public String version() {
        return "1";
    }

    @Override
    public ConfigDef config() {
        return new ConfigDef().define("file", ConfigDef.Type.STRING, ConfigDef.Importance.HIGH, "The file.");
    }

    @Override
    public void start(Map<String, String> given) {
        settings = given;
    }

    @Override
    public void stop() {}

    @Override
    public List<Map<String, String>> taskConfigs(int most) {
        return List.of(settings);
    }

    @Override
    public Class<Reader> taskClass() {
        return Reader.class;
    }

    @Override
    public ExactlyOnceSupport exactlyOnceSupport(Map<String, String> given) {
        return ExactlyOnceSupport.SUPPORTED;
    }

    public static final class Reader extends SourceTask {
        private static final int LINES_PER_TRANSACTION = 25;

        private Map<String, String> source;
        private String topic;
        private List<String> lines;
        private int next;

        @Override
        public String version() {
            return "1";
        }

        @Override
        public void start(Map<String, String> settings) {
            source = Map.of("file", settings.get("file"));
            topic = settings.get("topic");
            var stored = context.offsetStorageReader().offset(source);
            next = stored == null ? 0 : ((Number) stored.get("lines")).intValue();
            try {
                lines = Files.readAllLines(Path.of(settings.get("file")));
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }

        @Override
        public List<SourceRecord> poll() throws InterruptedException {
            List<SourceRecord> records = new ArrayList<>();
            while (next < lines.size() && records.size() < LINES_PER_TRANSACTION) {
                String line = lines.get(next++);
                records.add(new SourceRecord(source, Map.of("lines", next), topic, Schema.STRING_SCHEMA, line));
            }
            if (records.isEmpty()) {
                Thread.sleep(100);
            }
            return records;
        }

        @Override
        public void stop() {}
    }
}
