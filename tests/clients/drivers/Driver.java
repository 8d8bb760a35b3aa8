import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The Java driver. docs/testing.md describes the commands. */
public final class Driver {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Duration POLL = Duration.ofMillis(100);
    /** Producers outlive a command, and so keep their ids and sequences. */
    private static final Map<Map<String, Object>, KafkaProducer<String, String>> PRODUCERS = new HashMap<>();

    private final JsonNode command;
    private final Map<String, Object> properties;
    private final String topic;
    private final TopicPartition partition;

    private Driver(JsonNode command) {
        this.command = command;
        topic = command.path("topic").asText();
        partition = new TopicPartition(topic, command.path("partition").asInt());
        properties = new HashMap<>(strings("properties"));
        // Short waits, so that the client is back soon after a broker restarts.
        for (String wait : List.of("reconnect.backoff", "retry.backoff")) {
            properties.put(wait + ".ms", "20");
            properties.put(wait + ".max.ms", "50");
        }
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            try {
                emit("result", new Driver(JSON.readTree(line)).run());
            } catch (ExecutionException | RuntimeException error) {
                emit("error", error.toString());
            }
        }
    }

    private static void emit(String name, Object value) {
        System.out.writeBytes(bytes(JSON.createObjectNode().set(name, JSON.valueToTree(value)) + "\n"));
        System.out.flush();
    }

    private static byte[] bytes(String text) {
        return text == null ? null : text.getBytes(StandardCharsets.UTF_8);
    }

    private static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, StandardCharsets.UTF_8);
    }

    private Map<String, String> strings(String field) {
        return JSON.convertValue(command.get(field), new TypeReference<Map<String, String>>() {});
    }

    private Object run() throws ExecutionException, InterruptedException {
        String name = command.get("command").asText();
        return switch (name) {
            case "produce" -> produce();
            case "consume" -> consume();
            case "join" -> join();
            default -> {
                try (Admin admin = Admin.create(properties)) {
                    yield administer(admin, name);
                }
            }
        };
    }

    private List<Long> produce() throws ExecutionException, InterruptedException {
        boolean idempotent = command.get("idempotent").asBoolean();
        properties.put("enable.idempotence", idempotent);
        properties.put("acks", idempotent ? "all" : "1");
        properties.put("compression.type", command.get("codec").asText());
        var producer = PRODUCERS.computeIfAbsent(
                properties, key -> new KafkaProducer<>(key, new StringSerializer(), new StringSerializer()));
        List<Future<RecordMetadata>> answers = new ArrayList<>();
        for (JsonNode given : command.get("records")) {
            var record = new ProducerRecord<>(
                    topic,
                    given.get("partition").asInt(),
                    given.get("timestamp").asLong(),
                    given.get("key").textValue(),
                    given.get("value").textValue());
            for (JsonNode header : given.get("headers")) {
                record.headers().add(header.get(0).textValue(), bytes(header.get(1).textValue()));
            }
            answers.add(producer.send(record));
        }
        List<Long> offsets = new ArrayList<>();
        for (var answer : answers) {
            offsets.add(answer.get().offset());
        }
        return offsets;
    }

    private KafkaConsumer<String, String> consumer() {
        properties.put("enable.auto.commit", false);
        properties.put("fetch.max.wait.ms", 100);
        return new KafkaConsumer<>(properties, new StringDeserializer(), new StringDeserializer());
    }

    private static Map<String, Object> received(ConsumerRecord<String, String> record) {
        Map<String, Object> fields = new HashMap<>();
        fields.put("partition", record.partition());
        fields.put("offset", record.offset());
        fields.put("key", record.key());
        fields.put("value", record.value());
        fields.put("headers", Arrays.stream(record.headers().toArray())
                .map(header -> Arrays.asList(header.key(), text(header.value())))
                .toList());
        fields.put("timestamp", record.timestamp());
        fields.put("append_time", record.timestampType() == TimestampType.LOG_APPEND_TIME);
        return fields;
    }

    private List<Map<String, Object>> consume() {
        try (var consumer = consumer()) {
            consumer.assign(List.of(partition));
            consumer.seek(partition, command.get("offset").asLong());
            List<Map<String, Object>> records = new ArrayList<>();
            while (records.size() < command.get("count").asInt()) {
                consumer.poll(POLL).forEach(record -> records.add(received(record)));
            }
            return records;
        }
    }

    private static final class Announcer implements ConsumerRebalanceListener {
        @Override
        public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
            emit("assigned", partitions.stream().map(TopicPartition::partition).toList());
        }

        @Override
        public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            emit("revoked", partitions.stream().map(TopicPartition::partition).toList());
        }
    }

    private Void join() {
        var assignors = Map.of("range", RangeAssignor.class, "cooperative-sticky", CooperativeStickyAssignor.class);
        properties.put("partition.assignment.strategy", assignors.get(command.get("assignor").asText()).getName());
        properties.put("group.id", command.get("group").asText());
        properties.put("auto.offset.reset", "earliest");
        properties.put("session.timeout.ms", 3000);
        properties.put("heartbeat.interval.ms", 200);
        try (var consumer = consumer()) {
            consumer.subscribe(List.of(topic), new Announcer());
            while (true) {
                for (var record : consumer.poll(POLL)) {
                    if ("commit".equals(record.value())) {
                        var next = new OffsetAndMetadata(record.offset() + 1, record.leaderEpoch(), "");
                        consumer.commitSync(Map.of(new TopicPartition(topic, record.partition()), next));
                    }
                    emit("read", List.of(record.partition(), record.offset()));
                }
            }
        }
    }

    private Object administer(Admin admin, String name) throws ExecutionException, InterruptedException {
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
        int partitions = command.path("partitions").asInt();
        return switch (name) {
            case "create_topic" -> {
                var wanted = new NewTopic(topic, partitions, (short) 1).configs(strings("configs"));
                yield admin.createTopics(List.of(wanted)).all().get();
            }
            case "delete_topic" -> admin.deleteTopics(List.of(topic)).all().get();
            case "list_topics" -> {
                Map<String, Integer> counts = new HashMap<>();
                var topics = admin.describeTopics(admin.listTopics().names().get()).allTopicNames().get();
                topics.forEach((listed, description) -> counts.put(listed, description.partitions().size()));
                yield counts;
            }
            case "grow_topic" -> admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(partitions))).all().get();
            case "set_configs" -> {
                List<AlterConfigOp> changes = new ArrayList<>();
                strings("configs").forEach((key, value) ->
                        changes.add(new AlterConfigOp(new ConfigEntry(key, value), AlterConfigOp.OpType.SET)));
                yield admin.incrementalAlterConfigs(Map.of(resource, changes)).all().get();
            }
            case "get_configs" -> {
                Map<String, String> values = new HashMap<>();
                var entries = admin.describeConfigs(List.of(resource)).all().get().get(resource).entries();
                entries.forEach(entry -> values.put(entry.name(), entry.value()));
                yield values;
            }
            case "find_time" -> {
                var time = OffsetSpec.forTimestamp(command.get("timestamp").asLong());
                yield admin.listOffsets(Map.of(partition, time)).partitionResult(partition).get().offset();
            }
            case "delete_records" -> {
                var below = RecordsToDelete.beforeOffset(command.get("offset").asLong());
                yield admin.deleteRecords(Map.of(partition, below)).lowWatermarks().get(partition).get().lowWatermark();
            }
            default -> throw new IllegalArgumentException("the driver has no command " + name);
        };
    }
}
