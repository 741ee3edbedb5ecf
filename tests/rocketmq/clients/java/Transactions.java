import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

public final class Transactions {
  /** Leaves a message in doubt unless it has a verdict for its body. */
  static final class Verdicts implements TransactionListener {
    final Map<String, LocalTransactionState> onCheck = new ConcurrentHashMap<>();
    final List<MessageExt> checked = new CopyOnWriteArrayList<>();

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object verdict) {
      return (LocalTransactionState) verdict;
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
      checked.add(message);
      return onCheck.getOrDefault(Stage.body(message), LocalTransactionState.UNKNOW);
    }

    /** Waits for rounds of checks in which only this message is asked about. */
    void expectOnlyChecksOf(String body) throws Exception {
      Expect.eventually(List.of(body, body, body), () -> {
        var bodies = Stage.bodies(checked);
        return bodies.subList(Math.max(0, bodies.size() - 3), bodies.size());
      });
    }
  }

  public static void aCommitDeliversAndARollbackDiscards(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var verdicts = new Verdicts();
    var producer = start(stage, verdicts);
    var paid = new Message(stage.topic, "tag", "key", "committed".getBytes(UTF_8));
    paid.putUserProperty("kept", "yes");
    var undone = stage.message("undone");
    producer.sendMessageInTransaction(undone, LocalTransactionState.ROLLBACK_MESSAGE);
    var result = producer.sendMessageInTransaction(paid, LocalTransactionState.COMMIT_MESSAGE);
    Expect.equal(SendStatus.SEND_OK, result.getSendStatus());
    producer.sendMessageInTransaction(stage.message("in doubt"), LocalTransactionState.UNKNOW);
    verdicts.expectOnlyChecksOf("in doubt");

    var got = Stage.read(queue, 1).get(0);
    Expect.equal("committed", Stage.body(got));
    Expect.equal(result.getMsgId(), got.getMsgId());
    Expect.equal("tag key", got.getTags() + " " + got.getKeys());
    Expect.equal("yes", got.getProperty("kept"));
  }

  public static void aCheckBackSettlesWhatWasInDoubt(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var verdicts = new Verdicts();
    verdicts.onCheck.put("committed", LocalTransactionState.COMMIT_MESSAGE);
    verdicts.onCheck.put("undone", LocalTransactionState.ROLLBACK_MESSAGE);
    var producer = start(stage, verdicts);
    var ids = new HashMap<String, String>();
    for (String body : List.of("undone", "committed", "in doubt")) {
      var message = new Message(stage.topic, "tag", "key-" + body, body.getBytes(UTF_8));
      message.putUserProperty("order", body);
      var result = producer.sendMessageInTransaction(message, LocalTransactionState.UNKNOW);
      ids.put(body, result.getMsgId());
    }
    Expect.eventually(ids.keySet(), () -> Set.copyOf(Stage.bodies(verdicts.checked)));
    verdicts.expectOnlyChecksOf("in doubt");
    Expect.equal(List.of("committed"), Stage.bodies(Stage.read(queue, 1)));
    for (var asked : verdicts.checked) {
      String body = Stage.body(asked);
      Expect.equal(stage.topic, asked.getTopic());
      Expect.equal(ids.get(body), asked.getTransactionId());
      Expect.equal("key-" + body, asked.getKeys());
      Expect.equal(body, asked.getUserProperty("order"));
    }
  }

  public static void anotherProducerOfTheGroupIsAskedOnceTheSenderHasGone(Stage stage)
      throws Exception {
    var queue = stage.createQueue();
    var sender = start(stage, new Verdicts());
    sender.sendMessageInTransaction(stage.message("orphan"), LocalTransactionState.UNKNOW);
    sender.shutdown();

    var verdicts = new Verdicts();
    verdicts.onCheck.put("orphan", LocalTransactionState.COMMIT_MESSAGE);
    // A producer knows no broker until it has sent something.
    start(stage, verdicts).send(stage.message("plain"));
    Expect.equal(List.of("orphan", "plain"), Stage.sortedBodies(Stage.read(queue, 2)));
  }

  static TransactionMQProducer start(Stage stage, Verdicts verdicts) throws Exception {
    var producer = stage.producer(new TransactionMQProducer(stage.group));
    producer.setTransactionListener(verdicts);
    producer.setHeartbeatBrokerInterval(Stage.OFTEN_MS);
    producer.start();
    return producer;
  }
}
