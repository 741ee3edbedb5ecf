import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.TransactionChecker;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** Clients with their defaults, so with TLS, on a topic and a group of one name. */
final class Stage {
  static final int PATIENCE_SECONDS = 90;
  private static final ClientServiceProvider PROVIDER = ClientServiceProvider.loadService();

  final String name;
  private final ClientConfiguration configuration;

  Stage(String endpoints, String name) {
    this.name = name;
    configuration =
        ClientConfiguration.newBuilder()
            .setEndpoints(endpoints)
            .setRequestTimeout(Duration.ofSeconds(30))
            .build();
  }

  MessageBuilder message(String body) {
    return PROVIDER.newMessageBuilder().setTopic(name).setBody(body.getBytes(StandardCharsets.UTF_8));
  }

  Producer producer() throws Exception {
    return producer(message -> TransactionResolution.UNKNOWN);
  }

  Producer producer(TransactionChecker checker) throws Exception {
    return PROVIDER
        .newProducerBuilder()
        .setClientConfiguration(configuration)
        .setTopics(name)
        .setTransactionChecker(checker)
        .build();
  }

  SimpleConsumer simple() throws Exception {
    return simple(name, name, FilterExpression.SUB_ALL);
  }

  SimpleConsumer simple(String group, String topic, FilterExpression filter) throws Exception {
    return PROVIDER
        .newSimpleConsumerBuilder()
        .setClientConfiguration(configuration)
        .setConsumerGroup(group)
        .setAwaitDuration(Duration.ofSeconds(1))
        .setSubscriptionExpressions(Map.of(topic, filter))
        .build();
  }

  /** The messages that its listener has finished with. It runs until the JVM ends. */
  BlockingQueue<MessageView> push(Predicate<MessageView> succeeds) throws Exception {
    BlockingQueue<MessageView> seen = new LinkedBlockingQueue<>();
    PROVIDER
        .newPushConsumerBuilder()
        .setClientConfiguration(configuration)
        .setConsumerGroup(name)
        .setSubscriptionExpressions(Map.of(name, FilterExpression.SUB_ALL))
        .setMessageListener(
            message -> {
              boolean isDone = succeeds.test(message);
              seen.add(message);
              return isDone ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE;
            })
        .build();
    return seen;
  }

  /** Received and acknowledged. */
  static List<MessageView> take(SimpleConsumer consumer, int count) throws Exception {
    List<MessageView> found = new ArrayList<>();
    for (int polls = 0; found.size() < count; polls++) {
      expect(true, polls < PATIENCE_SECONDS);
      for (MessageView message : consumer.receive(32, Duration.ofMinutes(1))) {
        consumer.ack(message);
        found.add(message);
      }
    }
    return found;
  }

  static List<MessageView> pushed(BlockingQueue<MessageView> seen, int count) throws Exception {
    List<MessageView> found = new ArrayList<>();
    while (found.size() < count) {
      found.add(Objects.requireNonNull(seen.poll(PATIENCE_SECONDS, TimeUnit.SECONDS), "too few"));
    }
    return found;
  }

  static String text(MessageView message) {
    return StandardCharsets.UTF_8.decode(message.getBody()).toString();
  }

  static List<String> texts(List<MessageView> messages) {
    return messages.stream().map(Stage::text).sorted().toList();
  }

  static void expect(Object expected, Object actual) {
    if (!Objects.equals(expected, actual)) {
      throw new AssertionError("expected " + expected + ", got " + actual);
    }
  }
}
