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
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.ListConsumerGroupOffsetsOptions;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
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
    private static final Map<List<Object>, KafkaProducer<String, String>> PRODUCERS = new HashMap<>();
    private static final Set<KafkaProducer<String, String>> IN_TRANSACTION = new HashSet<>();
    private static Thread member;
    private static volatile boolean leaving;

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
            var driver = new Driver(JSON.readTree(line));
            try {
                emit("result", driver.run());
            } catch (ExecutionException | RuntimeException error) {
                report(error);
            }
        }
        System.exit(0);
    }

    private static void report(Throwable error) {
        var text = new StringBuilder(error.toString());
        for (var cause = error.getCause(); cause != null; cause = cause.getCause()) {
            text.append("; ").append(cause);
        }
        emit("error", text.toString());
    }

    private static synchronized void emit(String name, Object value) {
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
            case "transact" -> transact();
            case "close_producers" -> closeProducers();
            case "join" -> join();
            case "leave" -> leave();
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
        return send(PRODUCERS.computeIfAbsent(List.of(properties), key -> newProducer()));
    }

    private KafkaProducer<String, String> newProducer() {
        return new KafkaProducer<>(properties, new StringSerializer(), new StringSerializer());
    }

    private List<Long> send(KafkaProducer<String, String> producer) throws ExecutionException, InterruptedException {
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

    private List<Long> transact() throws ExecutionException, InterruptedException {
        properties.put("transactional.id", command.get("transactional_id").asText());
        properties.put("transaction.timeout.ms", command.get("timeout_ms").asInt());
        var producer = PRODUCERS.computeIfAbsent(List.of(properties, command.get("instance")), key -> {
            var made = newProducer();
            try {
                made.initTransactions();
            } catch (RuntimeException error) {
                made.close(Duration.ZERO);
                throw error;
            }
            return made;
        });
        if (!IN_TRANSACTION.contains(producer)) {
            producer.beginTransaction();
            IN_TRANSACTION.add(producer);
        }
        var offsets = send(producer);
        for (JsonNode given : command.get("offsets")) {
            var source = new TopicPartition(given.get("topic").asText(), given.get("partition").asInt());
            var next = new OffsetAndMetadata(given.get("offset").asLong());
            producer.sendOffsetsToTransaction(Map.of(source, next), outsider(command.get("group").asText()));
        }
        switch (command.get("end").asText()) {
            case "commit" -> producer.commitTransaction();
            case "abort" -> producer.abortTransaction();
            default -> {
                return offsets;
            }
        }
        IN_TRANSACTION.remove(producer);
        return offsets;
    }

    private ConsumerGroupMetadata outsider(String group) {
        var own = Map.of("bootstrap.servers", properties.get("bootstrap.servers"), "group.id", group);
        try (var consumer = new KafkaConsumer<>(own, new StringDeserializer(), new StringDeserializer())) {
            return consumer.groupMetadata();
        }
    }

    private static Void closeProducers() {
        PRODUCERS.values().forEach(producer -> producer.close(Duration.ZERO));
        PRODUCERS.clear();
        IN_TRANSACTION.clear();
        return null;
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
        properties.put("isolation.level", command.get("isolation").asText());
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
        private static void announce(String event, Collection<TopicPartition> partitions) {
            emit(event, partitions.stream().map(each -> List.of(each.topic(), each.partition())).toList());
        }

        @Override
        public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
            announce("assigned", partitions);
        }

        @Override
        public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            announce("revoked", partitions);
        }
    }

    private Void join() {
        String assignor = command.get("assignor").textValue();
        String protocol = command.get("protocol").asText();
        properties.put("group.id", command.get("group").asText());
        properties.put("group.protocol", protocol);
        properties.put("group.instance.id", command.get("instance_id").textValue());
        properties.put("isolation.level", command.get("isolation").asText());
        properties.put("auto.offset.reset", "earliest");
        if (protocol.equals("consumer")) {
            properties.put("group.remote.assignor", assignor);
        } else {
            var assignors = Map.of("range", RangeAssignor.class, "cooperative-sticky", CooperativeStickyAssignor.class);
            properties.put("partition.assignment.strategy", assignors.get(assignor).getName());
            properties.put("session.timeout.ms", command.get("session_ms").asInt());
            properties.put("heartbeat.interval.ms", 200);
        }
        leaving = false;
        member = new Thread(this::readAsMember);
        member.setUncaughtExceptionHandler((thread, error) -> report(error));
        member.start();
        return null;
    }

    private void readAsMember() {
        try (var consumer = consumer()) {
            if (command.hasNonNull("pattern")) {
                consumer.subscribe(new SubscriptionPattern(command.get("pattern").asText()), new Announcer());
            } else {
                consumer.subscribe(List.of(topic), new Announcer());
            }
            while (!leaving) {
                for (var record : consumer.poll(POLL)) {
                    if ("commit".equals(record.value())) {
                        var next = new OffsetAndMetadata(record.offset() + 1, record.leaderEpoch(), "");
                        consumer.commitSync(Map.of(new TopicPartition(record.topic(), record.partition()), next));
                    }
                    emit("read", List.of(record.topic(), record.partition(), record.offset()));
                }
            }
        }
    }

    private static String leave() throws InterruptedException {
        leaving = true;
        member.join();
        return "left";
    }

    private Object administer(Admin admin, String name) throws ExecutionException, InterruptedException {
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
        int partitions = command.path("partitions").asInt();
        return switch (name) {
            case "create_topic" -> {
                short replicas = (short) command.path("replicas").asInt(1);
                var wanted = new NewTopic(topic, partitions, replicas).configs(strings("configs"));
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
            case "committed" -> {
                var stable = new ListConsumerGroupOffsetsOptions().requireStable(true);
                var offsets = admin.listConsumerGroupOffsets(command.get("group").asText(), stable);
                var found = offsets.partitionsToOffsetAndMetadata().get().get(partition);
                yield found == null ? -1 : found.offset();
            }
            default -> throw new IllegalArgumentException("the driver has no command " + name);
        };
    }
}
