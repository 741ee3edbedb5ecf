import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

@SuppressWarnings("deprecation")
public final class Filtering {
  public static void tagsPickMessages(Stage stage) throws Exception {
    var queue = sendOrders(stage);
    var consumer = stage.pushConsumer();
    consumer.subscribe(stage.topic, "refunded || shipped");
    new Inbox(consumer).expect(List.of("b", "e"));
    // The client filters too, so only a pull of one shows that the broker does.
    var pulled = Stage.READER.pull(queue, "shipped", 0, 1);
    Expect.equal(List.of("e"), Stage.bodies(pulled.getMsgFoundList()));
  }

  public static void sqlPicksMessagesForAPushConsumer(Stage stage) throws Exception {
    var queue = sendOrders(stage);
    var consumer = stage.pushConsumer();
    consumer.subscribe(stage.topic, MessageSelector.bySql("TAGS = 'paid' AND total >= 100"));
    var inbox = new Inbox(consumer);
    inbox.expect(List.of("c"));
    Stage.send(order(stage, "f", "paid", "99", "eu"), queue);
    Stage.send(order(stage, "g", "paid", "100", "eu"), queue);
    inbox.expect(List.of("c", "g"));
  }

  public static void sqlPicksMessagesForALitePullConsumer(Stage stage) throws Exception {
    sendOrders(stage);
    var consumer = stage.litePullConsumer();
    consumer.subscribe(stage.topic, MessageSelector.bySql("region IS NULL OR total > 1000"));
    consumer.start();
    Expect.equal(List.of("d", "e"), Stage.bodies(Consuming.poll(consumer, 2)));
  }

  public static void eachKindOfSqlConditionWorks(Stage stage) throws Exception {
    var queue = sendOrders(stage);
    var matches = Map.of(
        "total BETWEEN 50 AND 250", "bc",
        "region IN ('eu', 'asia')", "ab",
        "region <> 'eu'", "ce",
        "NOT (total < 250)", "ce",
        "TAGS IS NOT NULL AND region STARTSWITH 'us'", "ce",
        "region ENDSWITH 'east' OR region CONTAINS 'wes'", "ce",
        "KEYS = 'key-d'", "d");
    awaitBrokersVersion(queue);
    for (var match : matches.entrySet()) {
      var pulled = Stage.READER.pull(queue, MessageSelector.bySql(match.getKey()), 0, 32);
      Expect.equal(PullStatus.FOUND, pulled.getPullStatus());
      String found = String.join("", Stage.bodies(pulled.getMsgFoundList()));
      Expect.equal(match, Map.entry(match.getKey(), found));
    }
  }

  public static void badSqlIsRefused(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var bad = MessageSelector.bySql("total >");
    var consumer = stage.pushConsumer();
    consumer.subscribe(stage.topic, bad);
    var atStart = Expect.failure(MQClientException.class, () -> new Inbox(consumer));
    Expect.equal(23, atStart.getResponseCode());
    if (Stage.ON_SILTMQ) { // RocketMQ serves such a pull as if it had no filter.
      awaitBrokersVersion(queue);
      var refusal =
          Expect.failure(MQBrokerException.class, () -> Stage.READER.pull(queue, bad, 0, 1));
      Expect.equal(23, refusal.getResponseCode());
    }
  }

  /** The client sends no SQL until a heartbeat's answer has shown that the broker is new enough. */
  private static void awaitBrokersVersion(MessageQueue queue) throws Exception {
    Expect.eventually("sent", () -> {
      try {
        Stage.READER.pull(queue, MessageSelector.bySql("total > 0"), 0, 1);
        return "sent";
      } catch (MQClientException unsent) {
        return unsent;
      }
    });
  }

  private static MessageQueue sendOrders(Stage stage) throws Exception {
    var queue = stage.createQueue();
    Stage.send(order(stage, "a", "paid", "5", "eu"), queue);
    Stage.send(order(stage, "b", "refunded", "120", "eu"), queue);
    Stage.send(order(stage, "c", "paid", "250", "us-east"), queue);
    Stage.send(order(stage, "d", null, "7", null), queue);
    Stage.send(order(stage, "e", "shipped", "2000", "us-west"), queue);
    Stage.read(queue, 5);
    return queue;
  }

  private static Message order(Stage stage, String body, String tag, String total, String region) {
    var message = new Message(stage.topic, tag, "key-" + body, body.getBytes(UTF_8));
    message.putUserProperty("total", total);
    if (region != null) {
      message.putUserProperty("region", region);
    }
    return message;
  }
}
