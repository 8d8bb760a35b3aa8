import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Members of the share group `workers`, one in each acquire mode, that read `jobs`. They reject a value that starts
 * with `bad`, and release one that starts with `later` the first time. A line is printed for each record that they
 * get, and for each acceptance or rejection that the broker confirms. Any exception ends the process.
 */
public final class Worker {
    private Worker() {}

    public static void main(String[] arguments) {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        for (var mode : List.of("batch_optimized", "record_limit")) {
            new Thread(() -> work(arguments[0], mode)).start();
        }
    }

    private static void work(String address, String mode) {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", address,
                "group.id", "workers",
                "share.acknowledgement.mode", "explicit",
                "share.acquire.mode", mode,
                "max.poll.records", 5,
                "fetch.max.wait.ms", 50,
                "reconnect.backoff.max.ms", 100,
                "retry.backoff.max.ms", 100);
        var text = new StringDeserializer();
        List<String> released = new ArrayList<>();
        try (var consumer = new KafkaShareConsumer<>(settings, text, text)) {
            consumer.setAcknowledgementCommitCallback((offsets, error) -> offsets.forEach((place, all) -> {
                for (var offset : all) {
                    var name = place.partition() + " " + offset;
                    if (!released.remove(name) && error == null) {
                        System.out.println("settled " + name);
                    }
                }
            }));
            consumer.subscribe(List.of("jobs"));
            while (true) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    var name = record.partition() + " " + record.offset();
                    var type = record.value().startsWith("bad") ? AcknowledgeType.REJECT : AcknowledgeType.ACCEPT;
                    if (record.value().startsWith("later") && record.deliveryCount().orElseThrow() == 1) {
                        type = AcknowledgeType.RELEASE;
                        released.add(name);
                    }
                    System.out.println((type == AcknowledgeType.RELEASE ? "released " : "got ") + name);
                    consumer.acknowledge(record, type);
                }
            }
        }
    }
}
