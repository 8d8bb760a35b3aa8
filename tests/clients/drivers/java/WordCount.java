import java.io.IOException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;

/** Counts the values of `words` into `counts`, and prints each count as it is made. A fatal error ends it. */
public final class WordCount {
    private WordCount() {}

    public static void main(String[] arguments) throws IOException {
        var text = Serdes.String();
        var builder = new StreamsBuilder();
        builder.stream("words", Consumed.with(text, text))
                .groupBy((key, word) -> word, Grouped.with(text, text))
                .count(Materialized.as("totals"))
                .toStream()
                .mapValues(count -> Long.toString(count))
                .peek(WordCount::show)
                .to("counts", Produced.with(text, text));
        var streams = new KafkaStreams(builder.build(), Utils.loadProps(arguments[0]));
        streams.setStateListener((now, before) -> {
            if (now == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
    }

    private static void show(String word, String count) {
        System.out.println(word + " " + count);
        // Work that takes time keeps a transaction open at nearly every moment, without using the CPU.
        LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(1));
    }
}
