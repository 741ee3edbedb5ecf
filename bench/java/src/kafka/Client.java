import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;

/** Kafka's Java client, for one broker or cluster. */
record Client(String address, Map<String, Object> settings) {
  // Kafka's first index entry maps two files after 4 KiB, and the producer's first message to a
  // partition copies a map of all the others.
  static final int BREAK_IN_BYTES = 6 * 1024;

  private static final int PARTITIONS_PER_CALL = 5000; // Kafka refuses 10,000 at once

  void createTopic(Load load) throws Exception {
    var patient = with(Map.of("request.timeout.ms", 300_000, "default.api.timeout.ms", 300_000));
    try (Admin admin = Admin.create(patient)) {
      int count = Math.min(load.partitions(), PARTITIONS_PER_CALL);
      var topic = new NewTopic(Load.TOPIC, count, load.replicas());
      if (load.replicas() > 1) {
        topic.configs(Map.of("min.insync.replicas", String.valueOf(load.replicas() / 2 + 1)));
      }
      admin.createTopics(List.of(topic)).all().get();
      while (count < load.partitions()) {
        count = Math.min(load.partitions(), count + PARTITIONS_PER_CALL);
        admin.createPartitions(Map.of(Load.TOPIC, NewPartitions.increaseTo(count))).all().get();
      }
    }
  }

  Writer writer(Load load, int index, Writer.Answers answers) {
    var all = with(Map.of());
    if (load.isTransactional()) {
      all.put("transactional.id", "bench-" + index);
    }
    return new KafkaWriter(load, all, answers);
  }

  Reader reader(Load load) {
    String isolation = load.isTransactional() ? "read_committed" : "read_uncommitted";
    return new KafkaReader(load.range(), with(Map.of("isolation.level", isolation)));
  }

  Reader reader(Reader.Range range) {
    return new KafkaReader(range, with(Map.of()));
  }

  private Map<String, Object> with(Map<String, ?> more) {
    Map<String, Object> all = new HashMap<>(settings);
    String[] parts = address.split("://"); // such as SASL_SSL://user:password@host:port
    String[] place = parts[parts.length - 1].split("@");
    all.put("bootstrap.servers", place[place.length - 1]);
    if (place.length > 1) {
      String module = "org.apache.kafka.common.security.plain.PlainLoginModule";
      String[] login = place[0].split(":");
      all.put("sasl.mechanism", "PLAIN");
      all.put(
          "sasl.jaas.config",
          "%s required username=\"%s\" password=\"%s\";".formatted(module, login[0], login[1]));
    }
    all.put("security.protocol", parts.length > 1 ? parts[0] : "PLAINTEXT");
    all.putAll(more);
    return all;
  }
}
