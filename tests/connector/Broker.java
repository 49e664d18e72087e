import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.File;
import java.io.FileReader;
import java.io.InputStreamReader;
import java.io.Reader;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Future;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.ConsumerGroupState;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Time;
import org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.zookeeper.server.ZooKeeperServer;

/**
 * A Kafka broker, and a ZooKeeper for ClickHouse's KeeperMap tables.
 *
 * <p>Arguments: the broker's properties file, the broker's address, ZooKeeper's port. Each command
 * on standard input is answered by one line of JSON. The process ends when that input closes.
 */
public final class Broker {
    private static final int ZOOKEEPER_TICK_MS = 3000;
    private static final int ZOOKEEPER_CONNECTIONS_MAX = 100;

    private final BufferedReader input =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    private final Admin admin;
    private final KafkaProducer<String, String> producer;
    private final KafkaConsumer<String, String> consumer;

    private Broker(String address) {
        Map<String, Object> client = Map.of("bootstrap.servers", address);
        admin = Admin.create(client);
        producer = new KafkaProducer<>(client, new StringSerializer(), new StringSerializer());
        consumer = new KafkaConsumer<>(client, new StringDeserializer(), new StringDeserializer());
    }

    public static void main(String[] arguments) {
        try {
            startZooKeeper(Integer.parseInt(arguments[2]));
            startKafka(arguments[0]);
            new Broker(arguments[1]).serve();
        } catch (Exception error) {
            error.printStackTrace();
        } finally {
            Runtime.getRuntime().halt(0);
        }
    }

    private static void startZooKeeper(int port) throws Exception {
        File data = new File("data/zookeeper");
        InetSocketAddress address = new InetSocketAddress("127.0.0.1", port);
        ServerCnxnFactory.createFactory(address, ZOOKEEPER_CONNECTIONS_MAX)
                .startup(new ZooKeeperServer(data, data, ZOOKEEPER_TICK_MS));
    }

    private static void startKafka(String file) throws Exception {
        String[] format = {"format", "--cluster-id=" + Uuid.randomUuid(), "--config", file};
        StorageTool.execute(format, System.err);
        Properties properties = new Properties();
        try (Reader reader = new FileReader(file, StandardCharsets.UTF_8)) {
            properties.load(reader);
        }
        new KafkaRaftServer(KafkaConfig.fromProps(properties), Time.SYSTEM).startup();
    }

    private void serve() throws Exception {
        ObjectMapper json = new ObjectMapper();
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            Object answer = switch (words[0]) {
                case "create" -> create(words[1], Integer.parseInt(words[2]));
                case "produce" -> produce(words[1], Integer.parseInt(words[2]));
                case "members" -> members(words[1]);
                case "lag" -> lag(words[1], words[2]);
                case "read" -> read(words[1]);
                default -> throw new IllegalArgumentException(line);
            };
            System.out.println(json.writeValueAsString(answer));
        }
    }

    private int create(String topic, int partitions) throws Exception {
        return admin.createTopics(List.of(new NewTopic(topic, partitions, (short) 1)))
                .numPartitions(topic)
                .get();
    }

    /** Deals the next lines of the input to the partitions in turn, beginning with partition 0. */
    private int produce(String topic, int count) throws Exception {
        int partitions = producer.partitionsFor(topic).size();
        List<Future<?>> sends = new ArrayList<>();
        for (int index = 0; index < count; index++) {
            String value = input.readLine();
            sends.add(producer.send(new ProducerRecord<>(topic, index % partitions, null, value)));
        }
        for (Future<?> send : sends) {
            send.get();
        }
        return count;
    }

    /** How many consumers share the group's partitions, or 0 while they are being divided. */
    private int members(String group) throws Exception {
        var description = admin.describeConsumerGroups(List.of(group)).all().get().get(group);
        return description.state() == ConsumerGroupState.STABLE ? description.members().size() : 0;
    }

    /** How many records of the topic lie beyond the group's committed offsets. */
    private long lag(String group, String topic) throws Exception {
        var committed = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
        long lag = 0;
        for (var end : consumer.endOffsets(partitions(topic)).entrySet()) {
            var offset = committed.get(end.getKey());
            lag += end.getValue() - (offset == null ? 0 : offset.offset());
        }
        return lag;
    }

    /** Every record of the topic, as its headers and its "value". */
    private List<Map<String, String>> read(String topic) {
        List<TopicPartition> partitions = partitions(topic);
        consumer.assign(partitions);
        consumer.seekToBeginning(partitions);
        long count = consumer.endOffsets(partitions).values().stream().mapToLong(n -> n).sum();
        List<Map<String, String>> records = new ArrayList<>();
        while (records.size() < count) {
            consumer.poll(Duration.ofSeconds(1)).forEach(record -> records.add(fields(record)));
        }
        consumer.unsubscribe();
        return records;
    }

    private static Map<String, String> fields(ConsumerRecord<String, String> record) {
        Map<String, String> fields = new HashMap<>();
        fields.put("value", record.value());
        for (Header header : record.headers()) {
            if (header.value() != null) {
                fields.put(header.key(), new String(header.value(), StandardCharsets.UTF_8));
            }
        }
        return fields;
    }

    private List<TopicPartition> partitions(String topic) {
        return producer.partitionsFor(topic).stream()
                .map(partition -> new TopicPartition(topic, partition.partition()))
                .toList();
    }
}
