import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutionException;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.DescribeTopicsOptions;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Uses Kafka's Java client and prints what it saw as JSON, for a test to judge.
 * Arguments: scenario, bootstrap address, topic, then client settings as name=value.
 */
public final class Scenarios {
  private static final Duration MOMENT = Duration.ofMillis(20);

  private final Map<String, Object> settings = new HashMap<>();
  private final String topic;

  private Scenarios(String address, String topic, List<String> overrides) {
    this.topic = topic;
    settings.put("bootstrap.servers", address);
    settings.put("group.id", "group-of-" + topic);
    settings.put("auto.offset.reset", "earliest");
    settings.put("enable.auto.commit", false);
    settings.put("heartbeat.interval.ms", 100);
    settings.put("fetch.max.wait.ms", 20);
    overrides.forEach(pair -> settings.put(pair.split("=")[0], pair.split("=")[1]));
  }

  public static void main(String[] arguments) throws Exception {
    var overrides = List.of(arguments).subList(3, arguments.length);
    var scenarios = new Scenarios(arguments[1], arguments[2], overrides);
    Object seen = Scenarios.class.getDeclaredMethod(arguments[0]).invoke(scenarios);
    System.out.println(new ObjectMapper().writeValueAsString(seen));
  }

  /** Sends a full message and a null one, and reads both back. */
  Object roundTrip() {
    try (var producer = producer(); var consumer = consumer()) {
      var full = new ProducerRecord<>(topic, 0, 1_700_000_000_000L, "key", "value");
      full.headers().add("colour", "red".getBytes(UTF_8)).add("absent", null);
      producer.send(full);
      producer.send(new ProducerRecord<>(topic, 0, 1_700_000_001_000L, null, (String) null));
      consumer.subscribe(List.of(topic));
      return receive(consumer, 2).stream().map(Scenarios::fields).toList();
    }
  }

  /** Sends a 2,000-byte message, and then a small one from the same producer. */
  Object largeThenSmall() throws InterruptedException {
    var outcomes = new ArrayList<Object>();
    try (var producer = producer()) {
      for (String value : List.of("x".repeat(2000), "small")) {
        try {
          outcomes.add(producer.send(new ProducerRecord<>(topic, value)).get().offset());
        } catch (ExecutionException error) {
          outcomes.add(error.getCause().getClass().getSimpleName());
        }
      }
    }
    return outcomes;
  }

  /** Follows every partition, idles, and then reads a message sent to the last one. */
  Object idleFetches() {
    try (var producer = producer(); var consumer = consumer()) {
      int count = consumer.partitionsFor(topic).size();
      consumer.assign(
          IntStream.range(0, count).mapToObj(n -> new TopicPartition(topic, n)).toList());
      pollUntilFetches(consumer, 3);
      double sent = metric(consumer, "outgoing-byte-total");
      double received = metric(consumer, "incoming-byte-total");
      pollUntilFetches(consumer, 23);
      sent = metric(consumer, "outgoing-byte-total") - sent;
      received = metric(consumer, "incoming-byte-total") - received;
      producer.send(new ProducerRecord<>(topic, count - 1, null, "news"));
      int partition = receive(consumer, 1).get(0).partition();
      return Map.of("bytes_per_fetch", (sent + received) / 20, "partition", partition);
    }
  }

  /** Adds a second member to a group, and notes what the first one loses and keeps. */
  Object secondMemberJoins() {
    var revoked = new ArrayList<TopicPartition>();
    var listener =
        new ConsumerRebalanceListener() {
          public void onPartitionsAssigned(Collection<TopicPartition> partitions) {}

          public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            revoked.addAll(partitions);
          }
        };
    try (var first = consumer(); var second = consumer()) {
      first.subscribe(List.of(topic), listener);
      while (first.assignment().isEmpty()) {
        first.poll(MOMENT);
      }
      second.subscribe(List.of(topic));
      while (first.assignment().isEmpty() || second.assignment().isEmpty()) {
        first.poll(MOMENT);
        second.poll(MOMENT);
      }
      return Map.of(
          "revoked", indexes(revoked),
          "first", indexes(first.assignment()),
          "second", indexes(second.assignment()));
    }
  }

  /** Exchanges five messages, waits for a line of input, and exchanges five more. */
  Object withPause() throws Exception {
    var values = new ArrayList<String>();
    try (var producer = producer(); var consumer = consumer()) {
      consumer.subscribe(List.of(topic));
      for (int number = 0; number < 10; number++) {
        if (number == 5) {
          System.out.println("paused");
          System.in.read();
        }
        producer.send(new ProducerRecord<>(topic, String.valueOf(number))).get();
        values.add(receive(consumer, 1).get(0).value());
        consumer.commitSync();
      }
    }
    return values;
  }

  /** Sends numbers until there is a line of input, while a member of a group reads them. */
  Object untilTold() throws Exception {
    var failures = new ConcurrentLinkedQueue<String>();
    var received = new TreeSet<Integer>();
    int sent = 0;
    try (var producer = producer(); var consumer = consumer()) {
      consumer.subscribe(List.of(topic));
      while (System.in.available() == 0 || (failures.isEmpty() && received.size() < sent)) {
        if (System.in.available() == 0) {
          var number = String.valueOf(sent++);
          producer.send(
              new ProducerRecord<>(topic, number, number),
              (position, error) -> {
                if (error != null) {
                  failures.add(error.toString());
                }
              });
        }
        consumer.poll(MOMENT).forEach(m -> received.add(Integer.valueOf(m.value())));
      }
    }
    return Map.of("sent", sent, "received", received, "failures", failures);
  }

  Object describeInPagesOfTen() throws Exception {
    try (var admin = Admin.create(settings)) {
      var options = new DescribeTopicsOptions().partitionSizeLimitPerResponse(10);
      var described = admin.describeTopics(List.of(topic), options).allTopicNames().get();
      return described.get(topic).partitions().stream().map(info -> info.partition()).toList();
    }
  }

  private KafkaProducer<String, String> producer() {
    return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
  }

  private KafkaConsumer<String, String> consumer() {
    return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
  }

  private static List<ConsumerRecord<String, String>> receive(
      KafkaConsumer<String, String> consumer, int count) {
    var messages = new ArrayList<ConsumerRecord<String, String>>();
    while (messages.size() < count) {
      consumer.poll(MOMENT).forEach(messages::add);
    }
    return messages;
  }

  private static void pollUntilFetches(KafkaConsumer<?, ?> consumer, int total) {
    while (metric(consumer, "fetch-total") < total) {
      consumer.poll(MOMENT);
    }
  }

  private static double metric(KafkaConsumer<?, ?> consumer, String name) {
    return consumer.metrics().values().stream()
        .filter(each -> each.metricName().name().equals(name))
        .filter(each -> !each.metricName().tags().containsKey("node-id"))
        .mapToDouble(each -> (double) each.metricValue())
        .sum();
  }

  private static List<Integer> indexes(Collection<TopicPartition> partitions) {
    return partitions.stream().map(TopicPartition::partition).sorted().toList();
  }

  private static List<Object> fields(ConsumerRecord<String, String> message) {
    var headers = new HashMap<String, String>();
    for (var header : message.headers()) {
      headers.put(header.key(), header.value() == null ? null : new String(header.value(), UTF_8));
    }
    String kind = message.timestampType().name;
    return Arrays.asList(message.key(), message.value(), headers, kind, message.timestamp());
  }
}
