import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Predicate;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Each retry waits for 1 s, by the brokers' delay levels. */
@SuppressWarnings("deprecation")
public final class Retries {
  public static void aFailingMessageIsRetriedAndThenDeadLettered(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var consumer = stage.pushConsumer();
    consumer.setMaxReconsumeTimes(2);
    var tries = startFailing(stage, consumer, 0, got -> Stage.body(got).equals("bad"));
    var message = new Message(stage.topic, "tag", "key", 9, "bad".getBytes(UTF_8), true);
    message.putUserProperty("kept", "yes");
    var result = Stage.send(message, queue);
    Stage.send(stage.message("good"), queue);

    var dead = Stage.read(Stage.queuesOf("%DLQ%" + stage.group), 1).get(0);
    Expect.equal(List.of("bad", "bad", "bad", "good"), Stage.sortedBodies(tries));
    tries.removeIf(got -> Stage.body(got).equals("good"));
    for (int attempt = 0; attempt < 3; attempt++) {
      var got = tries.get(attempt);
      Expect.equal(attempt, got.getReconsumeTimes());
      Expect.equal(stage.topic, got.getTopic());
      expectSame(message, got);
      if (attempt > 0) {
        long dueMs = Inbox.arrivalMs(tries.get(attempt - 1)) + 1000;
        Expect.within(dueMs, Long.MAX_VALUE, Inbox.arrivalMs(got));
      }
    }
    expectSame(message, dead);
    Expect.equal("%DLQ%" + stage.group, dead.getTopic());
    Expect.equal(3, dead.getReconsumeTimes());
    Expect.equal(stage.topic, dead.getProperty("RETRY_TOPIC"));
    Expect.equal(result.getOffsetMsgId(), dead.getProperty("ORIGIN_MESSAGE_ID"));
    Stage.read(Stage.queuesOf("%RETRY%" + stage.group), 2);
  }

  public static void aRetryIsOnlyForTheGroupThatFailed(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var consumer = stage.pushConsumer();
    consumer.subscribe(stage.topic, MessageSelector.bySql("TAGS = 'tag'"));
    var tries = startFailing(stage, consumer, 0, got -> got.getReconsumeTimes() == 0);
    var other = stage.pushConsumer();
    other.setConsumerGroup(stage.group + "-other");
    var inbox = new Inbox(other);
    Stage.send(new Message(stage.topic, "tag", "flaky".getBytes(UTF_8)), queue);
    Expect.eventually(List.of(0, 1), () -> tries.stream().map(m -> m.getReconsumeTimes()).toList());
    Stage.send(stage.message("next"), queue);
    inbox.expect(List.of("flaky", "next"));
    // A client whose request is refused sends the copy itself, under a new id.
    Expect.equal(tries.get(0).getMsgId(), tries.get(1).getMsgId());
  }

  public static void aNegativeLevelDeadLettersAtOnce(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var tries = startFailing(stage, stage.pushConsumer(), -1, got -> true);
    var result = Stage.send(stage.message("hopeless"), queue);
    var dead = Stage.read(Stage.queuesOf("%DLQ%" + stage.group), 1).get(0);
    Expect.equal(result.getMsgId(), dead.getMsgId());
    Expect.equal(List.of("hopeless"), Stage.bodies(tries));
  }

  public static void anOrderlyConsumerDeadLettersWhatBlocksItsQueue(Stage stage) throws Exception {
    var queue = stage.createQueue();
    Stage.send(List.of("bad", "good"), List.of(queue));
    var tries = new CopyOnWriteArrayList<String>();
    var consumer = stage.pushConsumer();
    consumer.setMaxReconsumeTimes(2);
    consumer.setSuspendCurrentQueueTimeMillis(10);
    consumer.registerMessageListener((MessageListenerOrderly) (batch, context) -> {
      tries.addAll(Stage.bodies(batch));
      return Stage.body(batch.get(0)).equals("bad")
          ? ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT
          : ConsumeOrderlyStatus.SUCCESS;
    });
    consumer.start();
    var dead = Stage.read(Stage.queuesOf("%DLQ%" + stage.group), 1);
    Expect.equal(List.of("bad"), Stage.bodies(dead));
    Expect.eventually(List.of("bad", "bad", "bad", "good"), () -> tries);
  }

  /** Returns the list of all that it is handed, once it reads its retry topic. */
  private static List<MessageExt> startFailing(
      Stage stage, DefaultMQPushConsumer consumer, int level, Predicate<MessageExt> fails)
      throws Exception {
    var tries = new CopyOnWriteArrayList<MessageExt>();
    consumer.setPollNameServerInterval(Stage.OFTEN_MS);
    consumer.registerMessageListener((MessageListenerConcurrently) (batch, context) -> {
      tries.addAll(batch);
      context.setDelayLevelWhenNextConsume(level);
      return fails.test(batch.get(0))
          ? ConsumeConcurrentlyStatus.RECONSUME_LATER
          : ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
    });
    consumer.start();
    Expect.eventually(1, () -> {
      consumer.resume();
      return Inbox.queuesOf(consumer, "%RETRY%" + stage.group).size();
    });
    return tries;
  }

  private static void expectSame(Message sent, MessageExt got) {
    Expect.equal(Stage.body(sent), Stage.body(got));
    Expect.equal(sent.getTags(), got.getTags());
    Expect.equal(sent.getKeys(), got.getKeys());
    Expect.equal(sent.getFlag(), got.getFlag());
    Expect.equal(sent.getUserProperty("kept"), got.getUserProperty("kept"));
    Expect.equal(sent.getProperty("UNIQ_KEY"), got.getMsgId());
  }
}
