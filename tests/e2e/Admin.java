import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.Set;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * The few things that tests do to Kafka and that kcat cannot. Partition 0 is always meant.
 *
 * `Admin BROKERS` answers each line of its input, a command, with "done VALUE" or "failed WHY".
 * `Admin BROKERS TOPIC` sends transactions.
 */
public class Admin {
    static final Set<String> METADATA_CHANGES = Set.of("create", "recreate", "grow", "set");
    static int marks = 0;

    /** Sends each line of its input, but for "commit" and "abort", and echoes it once that is done. */
    static void transact(String brokers, String topic) throws Exception {
        var settings = Map.<String, Object>of("bootstrap.servers", brokers, "transactional.id", topic);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            var isOpen = false;
            for (var input = new Scanner(System.in); input.hasNextLine();) {
                var line = input.nextLine();
                if (!isOpen)
                    producer.beginTransaction();
                switch (line) {
                    case "commit" -> producer.commitTransaction();
                    case "abort" -> producer.abortTransaction();
                    default -> producer.send(new ProducerRecord<>(topic, 0, null, line)).get();
                }
                isOpen = !line.equals("commit") && !line.equals("abort");
                System.out.println(line);
            }
        }
    }

    /**
     * The controller acknowledges a change before the broker has applied it. The broker applies its
     * changes batch by batch, so when it shows a mark from a later batch, it is done with ours. The
     * first mark may share our batch, and the second cannot. A mark is a setting of an unused group.
     */
    static void awaitBroker(AdminClient admin) throws Exception {
        var group = new ConfigResource(ConfigResource.Type.GROUP, "admin-marks");
        var name = "consumer.session.timeout.ms";
        for (var round = 0; round < 2; round++) {
            var mark = String.valueOf(50_000 + marks++ % 1000);
            set(admin, group, name, mark);
            for (var tries = 0; !get(admin, group, name).equals(mark); tries++) {
                if (tries == 6000)
                    throw new IllegalStateException("the broker does not apply changes");
                Thread.sleep(10);
            }
        }
    }

    static String get(AdminClient admin, ConfigResource resource, String name) throws Exception {
        return admin.describeConfigs(List.of(resource)).all().get().get(resource).get(name).value();
    }

    static void set(AdminClient admin, ConfigResource resource, String name, String value) throws Exception {
        var change = new AlterConfigOp(new ConfigEntry(name, value), AlterConfigOp.OpType.SET);
        admin.incrementalAlterConfigs(Map.of(resource, List.of(change))).all().get();
    }

    /** The words are a command, a topic or a group, and the command's arguments. */
    static Object perform(AdminClient admin, String brokers, String[] words) throws Exception {
        var topic = new ConfigResource(ConfigResource.Type.TOPIC, words[1]);
        var partition = new TopicPartition(words[1], 0);
        switch (words[0]) {
            case "create" -> {
                for (var name : List.of(words).subList(1, words.length))
                    admin.createTopics(List.of(new NewTopic(name, 1, (short) 1))).all().get();
            }
            case "recreate" -> {
                admin.deleteTopics(List.of(words[1])).all().get();
                admin.createTopics(List.of(new NewTopic(words[1], 1, (short) 1))).all().get();
            }
            case "commit" -> admin.alterConsumerGroupOffsets(words[2],
                Map.of(partition, new OffsetAndMetadata(Long.parseLong(words[3])))).all().get();
            case "send-at" -> {
                var settings = Map.<String, Object>of("bootstrap.servers", brokers);
                try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                    for (var time : List.of(words).subList(2, words.length))
                        producer.send(new ProducerRecord<>(words[1], 0, Long.parseLong(time), "", "old")).get();
                }
            }
            case "forget" -> admin.deleteConsumerGroups(List.of(words[1])).all().get();
            case "grow" -> admin.createPartitions(
                Map.of(words[1], NewPartitions.increaseTo(Integer.parseInt(words[2])))).all().get();
            case "set" -> set(admin, topic, words[2], words[3]);
            case "delete-before" -> admin.deleteRecords(
                Map.of(partition, RecordsToDelete.beforeOffset(Long.parseLong(words[2])))).all().get();
            case "get" -> {
                return get(admin, topic, words[2]);
            }
            case "groups" -> {
                return admin.listGroups().all().get().stream()
                    .filter(group -> group.groupId().contains(words[1])).count();
            }
            case "members" -> {
                return admin.describeConsumerGroups(List.of(words[1])).all().get().get(words[1]).members().size();
            }
            case "committed" -> {
                var asked = words.length > 3 ? new TopicPartition(words[1], Integer.parseInt(words[3])) : partition;
                var found = admin.listConsumerGroupOffsets(words[2])
                    .partitionsToOffsetAndMetadata().get().get(asked);
                return found == null ? -1 : found.offset();
            }
            default -> throw new IllegalArgumentException(words[0]);
        }
        if (METADATA_CHANGES.contains(words[0]))
            awaitBroker(admin);
        return "";
    }

    /** Each command has a new client, which knows nothing of deleted topics and killed brokers. */
    static void serve(String brokers) {
        for (var input = new Scanner(System.in); input.hasNextLine();) {
            var words = input.nextLine().split(" ");
            try (var admin = AdminClient.create(Map.<String, Object>of("bootstrap.servers", brokers))) {
                System.out.println("done " + perform(admin, brokers, words));
            } catch (Exception failure) {
                System.out.println("failed " + failure.toString().replace('\n', ' '));
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length == 2)
            transact(arguments[0], arguments[1]);
        else
            serve(arguments[0]);
    }
}
