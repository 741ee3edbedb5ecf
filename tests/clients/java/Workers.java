import com.fasterxml.jackson.databind.ObjectMapper;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.TreeSet;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Share consumers. It prints what they saw as JSON, for a test to judge. Arguments: scenarios with
 * commas between, bootstrap address, prefix. Each scenario's topic and group are prefix-scenario.
 */
public final class Workers {
  private static final Duration POLL = Duration.ofMillis(20);
  private static final String MODE = "share.acknowledgement.mode";
  private static final Map<String, Object> EXPLICIT = Map.of(MODE, "explicit");
  private static final Map<String, Object> ONE_AT_A_TIME =
      Map.of(MODE, "explicit", "share.acquire.mode", "record_limit", "max.poll.records", 1);

  private final String address;
  private final String name;
  private final List<String> seen = new ArrayList<>();

  private Workers(String address, String name) {
    this.address = address;
    this.name = name;
  }

  public static void main(String[] arguments) throws Exception {
    var outcomes = new TreeMap<String, Object>();
    for (String scenario : arguments[0].split(",")) {
      var workers = new Workers(arguments[1], arguments[2] + "-" + scenario);
      Workers.class.getDeclaredMethod(scenario).invoke(workers);
      outcomes.put(scenario, workers.seen);
    }
    System.out.println(new ObjectMapper().writeValueAsString(outcomes));
  }

  /** Each poll acknowledges the one before. */
  void implicit() {
    try (var consumer = consumer(Map.of("max.poll.records", 2))) {
      while (seen.size() < 6) {
        next(consumer);
      }
      commit(consumer);
    }
  }

  /** Each message names its verdict, and one is released until it has no deliveries left. */
  void explicit() {
    try (var consumer = consumer(EXPLICIT)) {
      while (seen.stream().filter(each -> each.contains("#")).count() < 5) {
        next(consumer).forEach(r -> consumer.acknowledge(r, AcknowledgeType.valueOf(r.value())));
        commit(consumer);
      }
    }
  }

  /** Three hold a message each of one partition at the same time. */
  void crowd() {
    try (var a = consumer(ONE_AT_A_TIME);
        var b = consumer(ONE_AT_A_TIME);
        var c = consumer(ONE_AT_A_TIME)) {
      var held = new HashMap<KafkaShareConsumer<String, String>, ConsumerRecord<String, String>>();
      List.of(a, b, c).forEach(consumer -> held.put(consumer, next(consumer).get(0)));
      held.forEach(KafkaShareConsumer::acknowledge);
      held.keySet().forEach(this::commit);
    }
  }

  /** One keeps a message past its lease, and the other gets it. */
  void expiry() {
    // The slow one may fetch one ahead. Without a spare message, that takes the second delivery.
    try (var slow = consumer(ONE_AT_A_TIME); var other = consumer(EXPLICIT)) {
      var record = next(slow).get(0);
      for (boolean hasIt = false; !hasIt; ) {
        for (var each : next(other)) {
          other.acknowledge(each);
          hasIt |= each.offset() == record.offset();
        }
      }
      seen.removeIf(each -> !each.startsWith(record.value() + "#"));
      slow.acknowledge(record);
      commit(slow);
    }
  }

  /** A message is renewed, and a poll returns it again without a new delivery. */
  void renew() {
    try (var consumer = consumer(EXPLICIT)) {
      consumer.acknowledge(next(consumer).get(0), AcknowledgeType.RENEW);
      commit(consumer);
      consumer.acknowledge(next(consumer).get(0));
      commit(consumer);
      seen.add("lease " + consumer.acquisitionLockTimeoutMs().orElseThrow());
    }
  }

  /** What one leaves unacknowledged when it closes goes to the next. */
  void closing() {
    for (int turn = 0; turn < 2; turn++) {
      try (var consumer = consumer(EXPLICIT)) {
        next(consumer);
      }
    }
  }

  /** Its topic has offsets without a message, which it must acknowledge by itself. */
  void gaps() {
    try (var consumer = consumer(ONE_AT_A_TIME)) {
      while (seen.size() < 5) {
        consumer.acknowledge(next(consumer).get(0));
        commit(consumer);
      }
    }
  }

  /** It holds the second of its messages during a pause, and goes on until it has done all. */
  void outage() throws Exception {
    try (var consumer = consumer(ONE_AT_A_TIME)) {
      consumer.acknowledge(next(consumer).get(0));
      commit(consumer);
      var record = next(consumer).get(0);
      System.out.println("paused");
      System.in.read();
      var done = new TreeSet<String>();
      for (; ; record = next(consumer).get(0)) {
        consumer.acknowledge(record);
        if (commit(consumer) && done.add(record.value()) && done.size() == 5) {
          return;
        }
      }
    }
  }

  private List<ConsumerRecord<String, String>> next(KafkaShareConsumer<String, String> consumer) {
    var records = new ArrayList<ConsumerRecord<String, String>>();
    while (records.isEmpty()) {
      consumer.poll(POLL).forEach(records::add);
    }
    records.forEach(r -> seen.add(r.value() + "#" + r.deliveryCount().orElseThrow()));
    return records;
  }

  private boolean commit(KafkaShareConsumer<String, String> consumer) {
    int before = seen.size();
    for (var outcome : consumer.commitSync().values()) {
      outcome.ifPresent(error -> seen.add(error.getClass().getSimpleName()));
    }
    return seen.size() == before;
  }

  private KafkaShareConsumer<String, String> consumer(Map<String, Object> own) {
    var settings = new HashMap<>(own);
    settings.putAll(Map.of("bootstrap.servers", address, "group.id", name, "fetch.max.wait.ms", 50));
    var consumer =
        new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    consumer.subscribe(List.of(name));
    return consumer;
  }
}
