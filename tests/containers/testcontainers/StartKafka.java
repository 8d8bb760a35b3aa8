import java.io.IOException;
import org.testcontainers.kafka.KafkaContainer;
import org.testcontainers.utility.DockerImageName;

/** Starts the image with Testcontainers' Kafka module, prints its address, and stops it when the input ends. */
public final class StartKafka {
    private StartKafka() {}

    public static void main(String[] arguments) throws IOException {
        var image = DockerImageName.parse(arguments[0]).asCompatibleSubstituteFor("apache/kafka");
        try (var kafka = new KafkaContainer(image)) {
            kafka.start();
            System.out.println(kafka.getBootstrapServers());
            System.in.readAllBytes();
        }
    }
}
