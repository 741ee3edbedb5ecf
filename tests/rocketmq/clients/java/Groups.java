import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueByConfig;
import org.apache.rocketmq.client.consumer.store.ReadOffsetType;
import org.apache.rocketmq.common.message.MessageQueue;

/** The clients' rebalance timer is off, so only the broker's notice or `resume` starts one. */
@SuppressWarnings("deprecation")
public final class Groups {
  public static void queuesAreSharedAsMembersComeAndGo(Stage stage) throws Exception {
    var queues = Stage.createTopic(stage.topic, 4);
    var first = new Inbox(stage.pushConsumer());
    first.expectQueues(stage.topic, 4);

    var second = new Inbox(stage.pushConsumer());
    first.expectQueues(stage.topic, 2);
    second.expectQueues(stage.topic, 2);
    Stage.send(Stage.numbered(0, 10), queues.subList(0, 2));
    Stage.send(Stage.numbered(10, 20), queues.subList(2, 4));
    first.expect(Stage.numbered(0, 10));
    second.expect(Stage.numbered(10, 20));

    // A member's last commit is one-way and may lose the race with its farewell.
    Expect.eventually(true, () -> {
      first.consumer.getDefaultMQPushConsumerImpl().persistConsumerOffset();
      return queues.subList(0, 2).stream().allMatch(queue ->
          second.consumer.getOffsetStore().readOffset(queue, ReadOffsetType.READ_FROM_STORE) == 5);
    });
    first.consumer.shutdown();
    second.expectQueues(stage.topic, 4);
    Stage.send(Stage.numbered(20, 40), queues);
    second.expect(Stage.numbered(10, 40));
  }

  public static void eachGroupGetsEveryMessage(Stage stage) throws Exception {
    var queues = Stage.createTopic(stage.topic, 2);
    var other = stage.pushConsumer();
    other.setConsumerGroup(stage.group + "-other");
    var inboxes = List.of(new Inbox(stage.pushConsumer()), new Inbox(other));
    Stage.send(Stage.numbered(0, 20), queues);
    for (var inbox : inboxes) {
      inbox.expect(Stage.numbered(0, 20));
    }
  }

  public static void aBroadcastReachesEveryMember(Stage stage) throws Exception {
    var queues = Stage.createTopic(stage.topic, 2);
    var inboxes = new ArrayList<Inbox>();
    for (int member = 0; member < 2; member++) {
      var consumer = stage.pushConsumer();
      setBroadcasting(consumer);
      inboxes.add(new Inbox(consumer));
    }
    Stage.send(Stage.numbered(0, 20), queues);
    for (var inbox : inboxes) {
      inbox.expect(Stage.numbered(0, 20));
    }
  }

  public static void orderlyConsumersShareQueuesAndKeepTheirOrder(Stage stage) throws Exception {
    var queues = Stage.createTopic(stage.topic, 2);
    var first = stage.pushConsumer();
    var second = stage.pushConsumer();
    var gotByFirst = startOrderly(first);
    expectLocked(stage, first, queues);
    var gotBySecond = startOrderly(second);
    expectLocked(stage, first, queues.subList(0, 1));
    expectLocked(stage, second, queues.subList(1, 2));

    Stage.send(Stage.numbered(0, 50), queues.subList(0, 1));
    Stage.send(Stage.numbered(50, 100), queues.subList(1, 2));
    Expect.eventually(Stage.numbered(0, 50), () -> gotByFirst);
    Expect.eventually(Stage.numbered(50, 100), () -> gotBySecond);
  }

  public static void aLockedQueueWaitsForItsHolderToLeave(Stage stage) throws Exception {
    var queues = Stage.createTopic(stage.topic, 1);
    var claimAll = new AllocateMessageQueueByConfig();
    claimAll.setMessageQueueList(queues);
    var holder = stage.pushConsumer();
    var rival = stage.pushConsumer();
    holder.setAllocateMessageQueueStrategy(claimAll);
    rival.setAllocateMessageQueueStrategy(claimAll);
    var gotByHolder = startOrderly(holder);
    expectLocked(stage, holder, queues);
    var gotByRival = startOrderly(rival);
    rival.resume();
    Stage.send(Stage.numbered(0, 20), queues);
    Expect.eventually(Stage.numbered(0, 20), () -> gotByHolder);
    Expect.equal(List.of(), Inbox.queuesOf(rival, stage.topic));

    Expect.eventually(20L, () -> {
      holder.getDefaultMQPushConsumerImpl().persistConsumerOffset();
      return rival.getOffsetStore().readOffset(queues.get(0), ReadOffsetType.READ_FROM_STORE);
    });
    holder.shutdown();
    expectLocked(stage, rival, queues);
    Stage.send(Stage.numbered(20, 30), queues);
    Expect.eventually(Stage.numbered(20, 30), () -> gotByRival);
  }

  private static List<String> startOrderly(DefaultMQPushConsumer consumer) throws Exception {
    var bodies = new CopyOnWriteArrayList<String>();
    consumer.registerMessageListener((MessageListenerOrderly) (batch, context) -> {
      bodies.addAll(Stage.bodies(batch));
      return ConsumeOrderlyStatus.SUCCESS;
    });
    consumer.start();
    return bodies;
  }

  private static void expectLocked(
      Stage stage, DefaultMQPushConsumer consumer, List<MessageQueue> queues) throws Exception {
    Expect.eventually(queues, () -> {
      consumer.resume();
      return Inbox.queuesOf(consumer, stage.topic);
    });
  }

  /** The type of the model is in another package in each version. */
  static void setBroadcasting(DefaultMQPushConsumer consumer) {
    var model = consumer.getMessageModel();
    consumer.setMessageModel(Enum.valueOf(model.getDeclaringClass(), "BROADCASTING"));
  }
}
