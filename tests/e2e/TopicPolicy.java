import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** The rules of a managed service. The fleet in a topic's name chooses those beyond the first. */
public class TopicPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        var fleet = request.topic().split("\\.")[0];
        var configs = request.configs();
        var bytes = Long.parseLong(configs.getOrDefault("max.message.bytes", "0"));
        refuseIf(bytes > 8 << 20, "records take at most 8 MiB");
        refuseIf(fleet.equals("small") && bytes > 2 << 20, "records take at most 2 MiB");
        refuseIf(fleet.equals("fixed") && configs.containsKey("min.insync.replicas"), "the minimum is ours");
        refuseIf(fleet.equals("brief") && "-1".equals(configs.get("retention.ms")), "nothing lasts for ever");
        refuseIf(request.topic().equals("banned.results"), "that name is taken");
    }

    static void refuseIf(boolean condition, String rule) {
        if (condition)
            throw new PolicyViolationException(rule);
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
