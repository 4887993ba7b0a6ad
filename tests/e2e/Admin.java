import java.util.List;
import java.util.Map;
import java.util.Scanner;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringSerializer;

/** The few things that tests do to Kafka and that kcat cannot. Partition 0 is always meant. */
public class Admin {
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

    public static void main(String[] words) throws Exception {
        try (var admin = AdminClient.create(Map.<String, Object>of("bootstrap.servers", words[0]))) {
            var topic = new ConfigResource(ConfigResource.Type.TOPIC, words[2]);
            var partition = new TopicPartition(words[2], 0);
            switch (words[1]) {
                case "create" -> {
                    for (var name : List.of(words).subList(2, words.length))
                        admin.createTopics(List.of(new NewTopic(name, 1, (short) 1))).all().get();
                }
                case "recreate" -> {
                    admin.deleteTopics(List.of(words[2])).all().get();
                    admin.createTopics(List.of(new NewTopic(words[2], 1, (short) 1))).all().get();
                }
                case "commit" -> admin.alterConsumerGroupOffsets(words[3],
                    Map.of(partition, new OffsetAndMetadata(Long.parseLong(words[4])))).all().get();
                case "send-at" -> {
                    var settings = Map.<String, Object>of("bootstrap.servers", words[0]);
                    try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                        for (var time : List.of(words).subList(3, words.length))
                            producer.send(new ProducerRecord<>(words[2], 0, Long.parseLong(time), "", "old")).get();
                    }
                }
                case "forget" -> admin.deleteConsumerGroups(List.of(words[2])).all().get();
                case "grow" -> admin.createPartitions(
                    Map.of(words[2], NewPartitions.increaseTo(Integer.parseInt(words[3])))).all().get();
                case "transact" -> transact(words[0], words[2]);
                case "get" -> System.out.println(
                    admin.describeConfigs(List.of(topic)).all().get().get(topic).get(words[3]).value());
                case "set" -> admin.incrementalAlterConfigs(Map.of(topic, List.of(new AlterConfigOp(
                    new ConfigEntry(words[3], words[4]), AlterConfigOp.OpType.SET)))).all().get();
                case "delete-before" -> admin.deleteRecords(
                    Map.of(partition, RecordsToDelete.beforeOffset(Long.parseLong(words[3])))).all().get();
                case "committed" -> {
                    var found = admin.listConsumerGroupOffsets(words[3])
                        .partitionsToOffsetAndMetadata().get().get(partition);
                    System.out.println(found == null ? -1 : found.offset());
                }
                default -> throw new IllegalArgumentException(words[1]);
            }
        }
    }
}
