import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.store.ReadOffsetType;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Starts a push consumer, and keeps what it gets. */
@SuppressWarnings("deprecation")
final class Inbox {
  final DefaultMQPushConsumer consumer;
  final List<MessageExt> messages = new CopyOnWriteArrayList<>();

  Inbox(DefaultMQPushConsumer consumer) throws MQClientException {
    this.consumer = consumer;
    consumer.registerMessageListener((MessageListenerConcurrently) (batch, context) -> {
      messages.addAll(batch);
      return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
    });
    consumer.start();
    consumer.resume(); // Its own first rebalance may come too early, and the timer is off.
  }

  /** Waits until it has got these, each once, and no other. */
  void expect(List<String> bodies) throws Exception {
    Expect.eventually(bodies.stream().sorted().toList(), () -> Stage.sortedBodies(messages));
  }

  /** The client moves its offset only after the listener returns, and a shutdown doesn't wait. */
  void shutDownAt(List<MessageQueue> queues, long offset) throws Exception {
    for (var queue : queues) {
      Expect.eventually(
          offset, () -> consumer.getOffsetStore().readOffset(queue, ReadOffsetType.READ_FROM_MEMORY));
    }
    consumer.shutdown();
  }

  /** Waits until it reads so many queues of the topic. */
  void expectQueues(String topic, int count) throws Exception {
    Expect.eventually(count, () -> queuesOf(consumer, topic).size());
  }

  static List<MessageQueue> queuesOf(DefaultMQPushConsumer consumer, String topic) {
    var held = consumer.getDefaultMQPushConsumerImpl().getRebalanceImpl().getProcessQueueTable();
    return held.keySet().stream().filter(queue -> queue.getTopic().equals(topic)).sorted().toList();
  }

  /** When a consumer was handed the message. */
  static long arrivalMs(MessageExt message) {
    return Long.parseLong(message.getProperty("CONSUME_START_TIME"));
  }
}
