import java.util.List;
import java.util.function.BooleanSupplier;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** Sends asynchronously, one message to a request. */
final class RocketmqWriter implements Writer {
  // Enough to keep a broker busy, and well under the 10,000 at which RocketMQ refuses more.
  private static final int SENDS_IN_FLIGHT = 2000;

  private final Load load;
  private final DefaultMQProducer producer;
  private final BooleanSupplier hasTopic;
  private final Window window;
  private List<MessageQueue> queues;

  RocketmqWriter(Load load, DefaultMQProducer producer, BooleanSupplier hasTopic, Answers answers) {
    if (load.isTransactional() || load.replicas() > 1) {
      throw new IllegalArgumentException("only Kafka's client drives " + load);
    }
    this.load = load;
    this.producer = producer;
    this.hasTopic = hasTopic;
    window = new Window(SENDS_IN_FLIGHT, answers);
    producer.setDefaultTopicQueueNums(load.partitions());
  }

  @Override
  public void send(int number, Integer partition, byte[] value) throws Exception {
    var message = new Message(Load.TOPIC, value.clone());
    if (load.keyed()) {
      message.setKeys(Integer.toString(number));
    }
    if (!hasTopic.getAsBoolean()) { // so the broker creates it, once it has started
      SendResult result = Client.patiently(() -> producer.send(message));
      window.enter().onSuccess(result);
      return;
    }
    if (queues == null) {
      queues = Client.queues(() -> producer.fetchPublishMessageQueues(Load.TOPIC));
    }
    MessageQueue queue = queues.get(partition != null ? partition : pick(number));
    producer.send(message, queue, window.enter());
  }

  /** By the key's hash, or else in turn as the client does. */
  private int pick(int number) {
    long choice = load.keyed() ? (number * 0x9E3779B97F4A7C15L) >>> 32 : number;
    return (int) (choice % load.partitions());
  }

  @Override
  public void flush() throws InterruptedException {
    window.awaitAnswers();
  }

  @Override
  public void close() {
    producer.shutdown();
  }
}
