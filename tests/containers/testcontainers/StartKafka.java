import java.io.IOException;
import org.testcontainers.containers.ExecConfig;
import org.testcontainers.images.builder.Transferable;
import org.testcontainers.kafka.KafkaContainer;
import org.testcontainers.utility.DockerImageName;

/** Starts the image with Testcontainers' Kafka module, prints its address, and stops it when the input ends. */
public final class StartKafka {
    private StartKafka() {}

    /** The module runs its script once that exists, and podman makes a copied file executable only afterwards. */
    private static final class CopyingWhole extends KafkaContainer {
        CopyingWhole(DockerImageName image) {
            super(image);
        }

        @Override
        public void copyFileToContainer(Transferable content, String path) {
            super.copyFileToContainer(content, path + ".part");
            try {
                execInContainer(ExecConfig.builder().user("0").command(new String[] {"mv", path + ".part", path}).build());
            } catch (IOException | InterruptedException error) {
                throw new IllegalStateException(error);
            }
        }
    }

    public static void main(String[] arguments) throws IOException {
        var image = DockerImageName.parse(arguments[0]).asCompatibleSubstituteFor("apache/kafka");
        try (var kafka = new CopyingWhole(image)) {
            kafka.start();
            System.out.println(kafka.getBootstrapServers());
            System.in.readAllBytes();
        }
    }
}
