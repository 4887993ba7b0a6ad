import java.io.*;
import java.util.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.resource.*;

/**
 * A secured broker's administrator. Answers each line once the broker knows of it:
 * `scram USER PASSWORD`, or `allow PRINCIPAL` with any number of `OPERATION KIND NAME`.
 */
public class Grants {
    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        try (var admin = AdminClient.create(Map.<String, Object>of("bootstrap.servers", arguments[0]))) {
            for (String line; (line = input.readLine()) != null; System.out.println("done")) {
                var words = line.split(" ");
                if (words[0].equals("scram"))
                    addScramUser(admin, words[1], words[2]);
                else
                    allow(admin, words);
            }
        }
    }

    static void addScramUser(AdminClient admin, String user, String password) throws Exception {
        for (var mechanism : List.of(ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512))
            admin.alterUserScramCredentials(List.of(new UserScramCredentialUpsertion(
                user, new ScramCredentialInfo(mechanism, 4096), password))).all().get();
    }

    static void allow(AdminClient admin, String[] words) throws Exception {
        var acls = new ArrayList<AclBinding>();
        for (int i = 2; i < words.length; i += 3)
            acls.add(new AclBinding(
                new ResourcePattern(ResourceType.fromString(words[i + 1]), words[i + 2], PatternType.LITERAL),
                new AccessControlEntry(words[1], "*", AclOperation.fromString(words[i]), AclPermissionType.ALLOW)));
        admin.createAcls(acls).all().get();
        while (!admin.describeAcls(AclBindingFilter.ANY).values().get().containsAll(acls))
            Thread.sleep(10);
    }
}
