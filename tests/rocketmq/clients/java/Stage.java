import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** One scenario's topic, group and clients. */
@SuppressWarnings("deprecation")
final class Stage implements AutoCloseable {
  /** Where this decides what is expected, siltmq differs from RocketMQ on purpose. */
  static final boolean ON_SILTMQ = Boolean.getBoolean("scenarios.siltmq");
  static final int OFTEN_MS = 500;
  static final DefaultMQProducer PRODUCER = new DefaultMQProducer("shared-producers");
  static final DefaultMQPullConsumer READER = new DefaultMQPullConsumer("shared-readers");
  private static final DefaultMQProducer CREATOR = new DefaultMQProducer("topic-creators");
  private static final AtomicInteger INSTANCES = new AtomicInteger();

  final String topic;
  final String group;
  private final Deque<Runnable> shutdowns = new ArrayDeque<>();

  Stage(String scenario) {
    topic = System.getProperty("scenarios.prefix") + "-" + scenario;
    group = topic + "-group";
  }

  static void startSharedClients() throws Exception {
    configured(CREATOR).start();
    configured(PRODUCER).start();
    READER.setHeartbeatBrokerInterval(OFTEN_MS);
    configured(READER).start();
    // Threads that all connect at once can close each other's connection.
    var queue = new Stage("first").createQueue();
    send(List.of("first"), List.of(queue));
    read(queue, 1);
  }

  @Override
  public void close() {
    shutdowns.forEach(Runnable::run);
  }

  <P extends DefaultMQProducer> P producer(P producer) {
    shutdowns.push(producer::shutdown);
    return configured(producer);
  }

  DefaultMQProducer producer() {
    return producer(new DefaultMQProducer(group));
  }

  DefaultMQPushConsumer pushConsumer(DefaultMQPushConsumer consumer) {
    consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
    consumer.setConsumeThreadMin(2);
    // A client may skip the heartbeat after a rebalance, and its pulls fail until the next one.
    consumer.setHeartbeatBrokerInterval(2 * OFTEN_MS);
    consumer.setPullTimeDelayMillsWhenException(100);
    consumer.setAwaitTerminationMillisWhenShutdown(Expect.PATIENCE_MS);
    shutdowns.push(consumer::shutdown);
    return configured(consumer);
  }

  /** Of the scenario's group, and subscribed to all of its topic. */
  DefaultMQPushConsumer pushConsumer() throws MQClientException {
    var consumer = pushConsumer(new DefaultMQPushConsumer(group));
    consumer.subscribe(topic, "*");
    return consumer;
  }

  DefaultMQPullConsumer startedPullConsumer() throws MQClientException {
    var consumer = configured(new DefaultMQPullConsumer(group));
    shutdowns.push(consumer::shutdown);
    consumer.start();
    return consumer;
  }

  DefaultLitePullConsumer litePullConsumer() {
    var consumer = new DefaultLitePullConsumer(group);
    consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
    consumer.setAutoCommit(false);
    consumer.setHeartbeatBrokerInterval(2 * OFTEN_MS);
    shutdowns.push(consumer::shutdown);
    return configured(consumer);
  }

  /** Creates the scenario's topic with one queue. */
  MessageQueue createQueue() throws Exception {
    return createTopic(topic, 1).get(0);
  }

  static List<MessageQueue> createTopic(String topic, int queues) throws Exception {
    askToCreate(topic, queues);
    var created = queuesOf(topic);
    Expect.equal(queues, created.size());
    return created;
  }

  /** Waits for the topic to have a route. */
  static List<MessageQueue> queuesOf(String topic) throws Exception {
    var queues = new ArrayList<MessageQueue>();
    Expect.eventually("a route for " + topic, () -> {
      try {
        queues.addAll(READER.getDefaultMQPullConsumerImpl().fetchPublishMessageQueues(topic));
        return "a route for " + topic;
      } catch (MQClientException none) {
        return none;
      }
    });
    queues.sort(null);
    return queues;
  }

  Message message(String body) {
    return new Message(topic, body.getBytes(UTF_8));
  }

  static SendResult send(Message message, MessageQueue queue) throws Exception {
    var result = PRODUCER.send(message, queue);
    Expect.equal(SendStatus.SEND_OK, result.getSendStatus());
    return result;
  }

  /** Deals the bodies out to the queues in turn. */
  static void send(List<String> bodies, List<MessageQueue> queues) throws Exception {
    for (int index = 0; index < bodies.size(); index++) {
      var queue = queues.get(index % queues.size());
      send(new Message(queue.getTopic(), bodies.get(index).getBytes(UTF_8)), queue);
    }
  }

  /** All that the queues hold now, one after the other. */
  static List<MessageExt> read(List<MessageQueue> queues) throws Exception {
    var messages = new ArrayList<MessageExt>();
    for (var queue : queues) {
      for (long offset = 0; ; ) {
        var pulled = READER.pull(queue, "*", offset, 32, Expect.PATIENCE_MS);
        if (pulled.getPullStatus() == PullStatus.NO_NEW_MSG) {
          break;
        }
        Expect.that(pulled.getNextBeginOffset() > offset, "no progress: " + pulled);
        if (pulled.getPullStatus() == PullStatus.FOUND) {
          messages.addAll(pulled.getMsgFoundList());
        }
        offset = pulled.getNextBeginOffset();
      }
    }
    return messages;
  }

  /** Waits for exactly so many messages: RocketMQ answers a send before it can be read. */
  static List<MessageExt> read(List<MessageQueue> queues, int count) throws Exception {
    var messages = new ArrayList<MessageExt>();
    Expect.eventually(true, () -> {
      messages.clear();
      messages.addAll(read(queues));
      return messages.size() >= count;
    });
    Expect.equal(count, messages.size());
    return messages;
  }

  static List<MessageExt> read(MessageQueue queue, int count) throws Exception {
    return read(List.of(queue), count);
  }

  /** Bodies from `first` to before `end`, whose order as text is that of their numbers. */
  static List<String> numbered(int first, int end) {
    return IntStream.range(first, end).mapToObj(number -> "m%05d".formatted(number)).toList();
  }

  static String body(Message message) {
    return new String(message.getBody(), UTF_8);
  }

  static List<String> bodies(Collection<? extends Message> messages) {
    return messages.stream().map(Stage::body).toList();
  }

  static List<String> sortedBodies(Collection<? extends Message> messages) {
    return messages.stream().map(Stage::body).sorted().toList();
  }

  /** A time that is after all that has happened, and before all that will. */
  static long momentBetween() throws InterruptedException {
    Thread.sleep(5);
    long now = System.currentTimeMillis();
    Thread.sleep(5);
    return now;
  }

  /** One at a time, since the client waits only 6 s. The method differs between the versions. */
  private static synchronized void askToCreate(String topic, int queues) throws Exception {
    Class<?> text = String.class;
    try {
      DefaultMQProducer.class.getMethod("createTopic", text, text, int.class)
          .invoke(CREATOR, "TBW102", topic, queues);
    } catch (NoSuchMethodException inVersion5) {
      DefaultMQProducer.class.getMethod("createTopic", text, text, int.class, Map.class)
          .invoke(CREATOR, "TBW102", topic, queues, Map.of());
    }
  }

  /** Each client has its own connections, as in a process of its own. */
  private static <C extends ClientConfig> C configured(C client) {
    client.setClientIP("127.0.0.1");
    client.setInstanceName("instance-%03d".formatted(INSTANCES.incrementAndGet()));
    client.setMqClientApiTimeout(Expect.PATIENCE_MS);
    if (client instanceof DefaultMQProducer producer) {
      producer.setSendMsgTimeout(Expect.PATIENCE_MS);
      producer.setRetryTimesWhenSendFailed(0); // A retry would hide a refusal.
      producer.setRetryTimesWhenSendAsyncFailed(0);
    }
    return client;
  }
}
