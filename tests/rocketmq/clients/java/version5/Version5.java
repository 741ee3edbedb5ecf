import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.HashMap;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;

/** What only version 5 of the client can do. */
public final class Version5 {
  public static void aRecalledMessageNeverComes(Stage stage) throws Exception {
    var queue = stage.createQueue();
    long dueMs = System.currentTimeMillis() + 6000;
    String handle = null;
    SendResult recalled = null;
    for (String body : List.of("kept", "recalled")) {
      var message = stage.message(body);
      message.setDeliverTimeMs(dueMs);
      recalled = Stage.send(message, queue);
      handle = recalled.getRecallHandle();
    }
    Expect.equal(recalled.getMsgId(), Stage.PRODUCER.recallMessage(stage.topic, handle));
    var last = stage.message("last");
    last.setDeliverTimeMs(dueMs + 500);
    Stage.send(last, queue);
    Expect.equal(List.of("kept", "last"), Stage.bodies(Stage.read(queue, 2)));
    Expect.equal(null, Stage.send(stage.message("not delayed"), queue).getRecallHandle());
  }

  public static void aDeliveredMessageCannotBeRecalled(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var message = stage.message("soon");
    message.setDelayTimeMs(1000);
    String handle = Stage.send(message, queue).getRecallHandle();
    Stage.read(queue, 1);
    Thread.sleep(Delays.ROUNDING_MS);
    Expect.failure(
        MQBrokerException.class, () -> Stage.PRODUCER.recallMessage(stage.topic, handle));
  }

  public static void automaticBatchesTellEachMessageItsPlace(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var producer = stage.producer();
    producer.setAutoBatch(true);
    producer.start();
    var answers = new HashMap<String, CompletableFuture<SendResult>>();
    for (String body : Stage.numbered(0, 100)) {
      answers.put(body, Sending.sendAsync(producer, stage.message(body)));
    }
    for (var got : Stage.read(queue, 100)) {
      var result = answers.remove(Stage.body(got)).get();
      Expect.equal(got.getQueueOffset(), result.getQueueOffset());
      Expect.equal(got.getMsgId(), result.getMsgId());
    }
  }

  /** After the first heartbeat, these carry only a fingerprint of the subscriptions. */
  public static void shortHeartbeatsKeepASubscription(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var consumer = stage.pushConsumer();
    consumer.setUseHeartbeatV2(true);
    consumer.setHeartbeatBrokerInterval(100);
    consumer.subscribe(stage.topic, MessageSelector.bySql("TAGS = 'wanted'"));
    var inbox = new Inbox(consumer);
    Thread.sleep(2000);
    for (String tag : List.of("other", "wanted", "other", "wanted")) {
      Stage.send(new Message(stage.topic, tag, tag.getBytes(UTF_8)), queue);
      Thread.sleep(100);
    }
    inbox.expect(List.of("wanted", "wanted"));
  }
}
