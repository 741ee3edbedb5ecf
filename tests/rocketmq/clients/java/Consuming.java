import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.PullCallback;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.common.UtilAll;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

@SuppressWarnings("deprecation")
public final class Consuming {
  public static void aPushConsumerGetsTheBacklogAndThenNewMessages(Stage stage) throws Exception {
    var queues = Stage.createTopic(stage.topic, 3);
    Stage.send(Stage.numbered(0, 120), queues);
    var inbox = new Inbox(stage.pushConsumer());
    inbox.expect(Stage.numbered(0, 120));
    Stage.send(Stage.numbered(120, 130), queues);
    inbox.expect(Stage.numbered(0, 130));
  }

  public static void aPullSaysWhatItFoundAndWhereToGoOn(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var consumer = stage.startedPullConsumer();
    Expect.equal("NO_NEW_MSG next 0 of 0..0", summary(consumer.pull(queue, "*", 0, 4)));
    Stage.send(Stage.numbered(0, 10), List.of(queue));
    Stage.read(queue, 10);

    var middle = consumer.pull(queue, "*", 3, 4);
    Expect.equal("FOUND next 7 of 0..10", summary(middle));
    Expect.equal(Stage.numbered(3, 7), Stage.bodies(middle.getMsgFoundList()));
    Expect.equal("FOUND next 10 of 0..10", summary(consumer.pull(queue, "*", 7, 4)));
    Expect.equal("NO_NEW_MSG next 10 of 0..10", summary(consumer.pull(queue, "*", 10, 4)));
    Expect.equal("NO_MATCHED_MSG next 10 of 0..10", summary(consumer.pull(queue, "absent", 0, 4)));
    Expect.equal("OFFSET_ILLEGAL next 10 of 0..10", summary(consumer.pull(queue, "*", 11, 4)));
    Expect.equal(0L, consumer.minOffset(queue));
    Expect.equal(10L, consumer.maxOffset(queue));
  }

  public static void aBlockingPullWaitsForAMessage(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var answer = new CompletableFuture<PullResult>();
    stage.startedPullConsumer().pullBlockIfNotFound(queue, "*", 0, 32, new PullCallback() {
      @Override
      public void onSuccess(PullResult result) {
        answer.complete(result);
      }

      @Override
      public void onException(Throwable error) {
        answer.completeExceptionally(error);
      }
    });
    Thread.sleep(Stage.OFTEN_MS);
    Expect.that(!answer.isDone(), "answered with nothing to give");
    Stage.send(stage.message("late"), queue);
    var pulled = answer.get(Expect.PATIENCE_MS, TimeUnit.MILLISECONDS);
    Expect.equal(List.of("late"), Stage.bodies(pulled.getMsgFoundList()));
  }

  public static void aPullConsumersOffsetsReachItsSuccessor(Stage stage) throws Exception {
    var queues = Stage.createTopic(stage.topic, 2);
    Stage.send(Stage.numbered(0, 20), queues);
    var first = stage.startedPullConsumer();
    var second = stage.startedPullConsumer();
    first.pull(queues.get(0), "*", 0, 1); // RocketMQ takes offsets only of a group that it knows.
    for (var offsets : List.of(List.of(7L, 4L), List.of(2L, 10L))) {
      for (int index = 0; index < 2; index++) {
        var queue = queues.get(index);
        first.getDefaultMQPullConsumerImpl()
            .updateConsumeOffsetToBroker(queue, offsets.get(index), false);
        Expect.eventually(offsets.get(index), () -> second.fetchConsumeOffset(queue, true));
      }
    }
  }

  public static void aLitePullConsumerResumesWhereItCommitted(Stage stage) throws Exception {
    var queues = Stage.createTopic(stage.topic, 2);
    Stage.send(Stage.numbered(0, 20), queues);
    var first = stage.litePullConsumer();
    first.subscribe(stage.topic, "*");
    first.start();
    Expect.equal(Stage.numbered(0, 20), Stage.sortedBodies(poll(first, 20)));
    first.commitSync();
    Stage.send(Stage.numbered(20, 30), queues);
    Expect.equal(Stage.numbered(20, 30), Stage.sortedBodies(poll(first, 10)));
    first.shutdown();
    expectCommitted(stage, queues, 10);

    var second = stage.litePullConsumer();
    second.subscribe(stage.topic, "*");
    second.start();
    Expect.equal(Stage.numbered(20, 30), Stage.sortedBodies(poll(second, 10)));
  }

  public static void aLitePullConsumerSeeksByTime(Stage stage) throws Exception {
    var queue = stage.createQueue();
    long beforeAll = Stage.momentBetween();
    Stage.send(Stage.numbered(0, 5), List.of(queue));
    long between = Stage.momentBetween();
    Stage.send(Stage.numbered(5, 8), List.of(queue));
    var stored = Stage.read(queue, 8);

    var consumer = stage.litePullConsumer();
    consumer.assign(List.of(queue));
    consumer.start();
    Expect.equal(Stage.numbered(0, 8), Stage.bodies(poll(consumer, 8)));
    Expect.equal(0L, consumer.offsetForTimestamp(queue, beforeAll));
    Expect.equal(5L, consumer.offsetForTimestamp(queue, between));
    Expect.equal(5L, consumer.offsetForTimestamp(queue, stored.get(5).getStoreTimestamp()));
    Expect.equal(8L, consumer.offsetForTimestamp(queue, Stage.momentBetween()));
    consumer.seek(queue, 5);
    Expect.equal(Stage.numbered(5, 8), Stage.bodies(poll(consumer, 3)));
  }

  public static void aNewGroupReadsAYoungQueueFromItsStart(Stage stage) throws Exception {
    var queue = stage.createQueue();
    Stage.send(Stage.numbered(0, 5), List.of(queue));
    Stage.read(queue, 5);
    var consumer = stage.pushConsumer();
    consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET);
    new Inbox(consumer).expect(Stage.numbered(0, 5));
  }

  public static void aBroadcastCanStartAtTheLastOffset(Stage stage) throws Exception {
    var queue = stage.createQueue();
    Stage.send(Stage.numbered(0, 5), List.of(queue));
    Stage.read(queue, 5);
    var consumer = stage.pushConsumer();
    consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET);
    Groups.setBroadcasting(consumer);
    expectStartAtFive(stage, consumer, queue, 5);
  }

  public static void aBroadcastCanStartAtATime(Stage stage) throws Exception {
    var queue = stage.createQueue();
    Stage.send(Stage.numbered(0, 5), List.of(queue));
    long nextSecond = (System.currentTimeMillis() / 1000 + 1) * 1000;
    Expect.eventually(true, () -> System.currentTimeMillis() > nextSecond);
    Stage.send(Stage.numbered(5, 7), List.of(queue));
    Stage.read(queue, 7);
    var consumer = stage.pushConsumer();
    consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_TIMESTAMP);
    consumer.setConsumeTimestamp(UtilAll.timeMillisToHumanString3(nextSecond));
    Groups.setBroadcasting(consumer);
    expectStartAtFive(stage, consumer, queue, 7);
  }

  public static void aRestartedPushConsumerGoesOnWhereItStopped(Stage stage) throws Exception {
    var queues = Stage.createTopic(stage.topic, 2);
    Stage.send(Stage.numbered(0, 20), queues);
    var first = new Inbox(stage.pushConsumer());
    first.expect(Stage.numbered(0, 20));
    if (!Stage.ON_SILTMQ) {
      Thread.sleep(3000); // RocketMQ may store a pull's older offset after the last commit.
    }
    first.shutDownAt(queues, 10);
    expectCommitted(stage, queues, 10);
    Stage.send(Stage.numbered(20, 30), queues);
    new Inbox(stage.pushConsumer()).expect(Stage.numbered(20, 30));
  }

  /** Clients commit one-way, so a commit takes a moment to show. */
  static void expectCommitted(Stage stage, List<MessageQueue> queues, long offset)
      throws Exception {
    var observer = stage.startedPullConsumer();
    for (var queue : queues) {
      Expect.eventually(offset, () -> observer.fetchConsumeOffset(queue, true));
    }
    observer.shutdown();
  }

  static List<MessageExt> poll(DefaultLitePullConsumer consumer, int count) throws Exception {
    var messages = new ArrayList<MessageExt>();
    Expect.eventually(count, () -> {
      while (messages.size() < count && messages.addAll(consumer.poll(Stage.OFTEN_MS))) {}
      return messages.size();
    });
    return messages;
  }

  static void expectStartAtFive(
      Stage stage, DefaultMQPushConsumer consumer, MessageQueue queue, int stored)
      throws Exception {
    var inbox = new Inbox(consumer);
    inbox.expectQueues(stage.topic, 1);
    Stage.send(Stage.numbered(stored, 10), List.of(queue));
    inbox.expect(Stage.numbered(5, 10));
  }

  private static String summary(PullResult pulled) {
    return "%s next %d of %d..%d".formatted(
        pulled.getPullStatus(),
        pulled.getNextBeginOffset(),
        pulled.getMinOffset(),
        pulled.getMaxOffset());
  }
}
