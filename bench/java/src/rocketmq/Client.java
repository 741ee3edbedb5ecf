import java.time.Duration;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.common.topic.TopicValidator;

/** RocketMQ's classic Java client, for one name server. */
final class Client {
  static final int BREAK_IN_BYTES = 0; // a queue's first message makes its file
  static final Duration PATIENCE = Duration.ofSeconds(120);

  // Asking more often would take time from a broker that is starting.
  private static final int RETRY_MS = 50;
  private static final AtomicInteger INSTANCES = new AtomicInteger();

  private final String address;
  private boolean hasTopic;

  Client(String address, Map<String, Object> settings) {
    if (!settings.isEmpty()) {
      throw new IllegalArgumentException("not settings of RocketMQ's client: " + settings);
    }
    this.address = address;
  }

  void createTopic(Load load) throws Exception {
    var producer = startProducer();
    createTopic(producer, Load.TOPIC, load.partitions());
    producer.shutdown();
    hasTopic = true;
  }

  Writer writer(Load load, int index, Writer.Answers answers) throws MQClientException {
    return new RocketmqWriter(load, startProducer(), () -> hasTopic, answers);
  }

  Reader reader(Load load) {
    return new RocketmqReader(this, load.range(), load.tail());
  }

  Reader reader(Reader.Range range) {
    return new RocketmqReader(this, range, false);
  }

  DefaultMQProducer startProducer() throws MQClientException {
    var producer = configured(new DefaultMQProducer("bench"));
    producer.setSendMsgTimeout((int) PATIENCE.toMillis());
    // A send that fails must void the run, and not be made good unseen.
    producer.setRetryTimesWhenSendFailed(0);
    producer.setRetryTimesWhenSendAsyncFailed(0);
    producer.start();
    return producer;
  }

  <T extends ClientConfig> T configured(T client) {
    client.setNamesrvAddr(address);
    client.setClientIP("127.0.0.1");
    // Or a heartbeat to a broker that is frozen between its rounds would close the connection.
    client.setMqClientApiTimeout((int) PATIENCE.toMillis());
    // Clients of the same name would share their connections.
    client.setInstanceName("bench-" + INSTANCES.incrementAndGet());
    return client;
  }

  /** Waits for the broker to start, and for the name server to know the topic. */
  @SuppressWarnings("deprecation") // in favour of mqadmin, which sends the same request
  static List<MessageQueue> createTopic(DefaultMQProducer producer, String topic, int queues)
      throws Exception {
    String template = TopicValidator.AUTO_CREATE_TOPIC_KEY_TOPIC;
    patiently(
        () -> {
          producer.createTopic(template, topic, queues, null);
          return null;
        });
    return queues(() -> producer.fetchPublishMessageQueues(topic));
  }

  /** In the order of their ids, which on one broker are the partitions' numbers. */
  static List<MessageQueue> queues(Callable<Collection<MessageQueue>> route) throws Exception {
    var byId = Comparator.comparing(MessageQueue::getQueueId);
    return patiently(route).stream().sorted(byId).toList();
  }

  /** Asks again while there is no name server or no route. */
  static <T> T patiently(Callable<T> request) throws Exception {
    long start = System.nanoTime();
    while (true) {
      try {
        return request.call();
      } catch (MQClientException | IllegalStateException error) {
        if (System.nanoTime() - start > PATIENCE.toNanos()) {
          throw error;
        }
        Thread.sleep(RETRY_MS);
      }
    }
  }
}
