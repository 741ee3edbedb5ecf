import com.fasterxml.jackson.databind.ObjectMapper;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BooleanSupplier;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Consumers with group.protocol=consumer. It prints what they saw as JSON, for a test to judge.
 * Arguments: scenario, bootstrap address, topic.
 */
public final class Members {
  private final String address;
  private final String topic;
  private final List<String> values = new ArrayList<>();
  private final List<String> events = new ArrayList<>();

  private Members(String address, String topic) {
    this.address = address;
    this.topic = topic;
  }

  public static void main(String[] arguments) throws Exception {
    var members = new Members(arguments[1], arguments[2]);
    Object seen = Members.class.getDeclaredMethod(arguments[0]).invoke(members);
    System.out.println(new ObjectMapper().writeValueAsString(seen));
  }

  /** Two members share four partitions by pattern. After a line of input there are four more. */
  Object sharePatternWithPause() throws Exception {
    var pattern = new SubscriptionPattern(topic + ".*");
    try (var first = consumer(Map.of()); var second = consumer(Map.of())) {
      var both = List.of(first, second);
      first.subscribe(pattern, noting("first"));
      pollUntil(List.of(first), () -> values.size() >= 4);
      first.commitSync();
      second.subscribe(pattern, noting("second"));
      pollUntil(both, () -> second.assignment().size() == 2);
      System.out.println("paused");
      System.in.read();
      pollUntil(both, () -> first.assignment().size() == 4 && second.assignment().size() == 4);
      pollUntil(both, () -> values.size() >= 8);
      both.forEach(KafkaConsumer::commitSync);
      return Map.of("values", values, "events", List.copyOf(events));
    }
  }

  /** A static member is restarted beside another, and then a third claims its instance id. */
  Object restartStaticMember() {
    var named = Map.<String, Object>of("group.instance.id", "one");
    try (var other = consumer(Map.of())) {
      other.subscribe(List.of(topic), noting("other"));
      List<Integer> before;
      try (var old = consumer(named)) {
        old.subscribe(List.of(topic));
        pollUntil(
            List.of(other, old),
            () -> old.assignment().size() == 2 && other.assignment().size() == 2);
        before = indexes(old.assignment());
      }
      events.clear();
      try (var successor = consumer(named); var rival = consumer(named)) {
        successor.subscribe(List.of(topic));
        pollUntil(List.of(other, successor), () -> !successor.assignment().isEmpty());
        rival.subscribe(List.of(topic));
        return Map.of(
            "before", before,
            "after", indexes(successor.assignment()),
            "rival", failureOf(rival),
            "events", List.copyOf(events));
      }
    }
  }

  /** Reads two messages under each protocol in turn, and tries the other one meanwhile. */
  Object changeProtocols() {
    var refusals = new ArrayList<String>();
    for (String protocol : List.of("classic", "consumer", "classic")) {
      String other = protocol.equals("classic") ? "consumer" : "classic";
      try (var member = consumer(Map.of("group.protocol", protocol, "max.poll.records", 1));
          var intruder = consumer(Map.of("group.protocol", other))) {
        member.subscribe(List.of(topic));
        int total = values.size() + 2;
        pollUntil(List.of(member), () -> values.size() == total);
        member.commitSync();
        intruder.subscribe(List.of(topic));
        refusals.add(failureOf(intruder));
      }
    }
    return Map.of("values", values, "refusals", refusals);
  }

  private KafkaConsumer<String, String> consumer(Map<String, Object> overrides) {
    var settings = new HashMap<String, Object>();
    settings.put("bootstrap.servers", address);
    settings.put("group.id", "group-of-" + topic);
    settings.put("group.protocol", "consumer");
    settings.put("auto.offset.reset", "earliest");
    settings.put("enable.auto.commit", false);
    settings.put("fetch.max.wait.ms", 20);
    settings.put("reconnect.backoff.max.ms", 200);
    settings.putAll(overrides);
    return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
  }

  private void pollUntil(List<KafkaConsumer<String, String>> consumers, BooleanSupplier isDone) {
    while (!isDone.getAsBoolean()) {
      for (var consumer : consumers) {
        consumer.poll(Duration.ofMillis(20)).forEach(message -> values.add(message.value()));
      }
    }
  }

  private String failureOf(KafkaConsumer<String, String> consumer) {
    try {
      pollUntil(List.of(consumer), () -> !consumer.assignment().isEmpty());
      return "none";
    } catch (KafkaException error) {
      return error.getClass().getSimpleName();
    }
  }

  private ConsumerRebalanceListener noting(String who) {
    return new ConsumerRebalanceListener() {
      public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        note("got", partitions);
      }

      public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        note("gave", partitions);
      }

      public void onPartitionsLost(Collection<TopicPartition> partitions) {
        note("lost", partitions);
      }

      private void note(String what, Collection<TopicPartition> partitions) {
        if (!partitions.isEmpty()) {
          events.add(who + " " + what + " " + partitions.size());
        }
      }
    };
  }

  private static List<Integer> indexes(Collection<TopicPartition> partitions) {
    return partitions.stream().map(TopicPartition::partition).sorted().toList();
  }
}
