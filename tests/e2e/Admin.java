import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringSerializer;

/** The few things that tests do to Kafka and that kcat cannot. Partition 0 is always meant. */
public class Admin {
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
