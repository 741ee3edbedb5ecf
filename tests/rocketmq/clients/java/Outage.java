import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.MQVersion;
import org.apache.rocketmq.common.message.Message;

/** Runs by itself, after the others. */
@SuppressWarnings("deprecation")
public final class Outage {
  public static void nothingAcknowledgedIsLostWhenTheBrokerIsKilled(Stage stage) throws Exception {
    var queues = Stage.createTopic(stage.topic, 4);
    var inbox = new Inbox(stage.pushConsumer());
    var verdicts = new Transactions.Verdicts();
    Transactions.start(stage, verdicts)
        .sendMessageInTransaction(stage.message("half"), LocalTransactionState.UNKNOW);

    var acknowledged = new ConcurrentHashMap<String, SendResult>();
    var isDone = new AtomicBoolean();
    var numbers = new AtomicInteger();
    var producer = stage.producer();
    producer.setSendMsgTimeout(3000);
    producer.start();
    var senders = new ArrayList<Thread>();
    for (int sender = 0; sender < 4; sender++) {
      senders.add(new Thread(() -> {
        while (!isDone.get()) {
          trySend(producer, stage.message("m" + numbers.incrementAndGet()), acknowledged);
        }
      }));
    }
    senders.forEach(Thread::start);
    try {
      Expect.eventually(true, () -> acknowledged.size() >= 100);
      var delayed = stage.message("delayed");
      delayed.setDelayTimeLevel(2);
      Stage.send(delayed, queues.get(0));
      Scenarios.ask("kill_and_restart", stage.topic);
      int before = acknowledged.size();
      Expect.eventually(true, () -> acknowledged.size() >= before + 100);
    } finally {
      isDone.set(true);
    }
    for (Thread sender : senders) {
      sender.join();
    }
    var inboxes = new ArrayList<>(List.of(inbox));
    // Version 4 waits 30 s for the pulls that it had sent to the dead broker.
    if (MQVersion.getVersionDesc(MQVersion.CURRENT_VERSION).startsWith("V4")) {
      inbox.consumer.shutdown();
      inboxes.add(new Inbox(stage.pushConsumer()));
    }
    verdicts.onCheck.put("half", LocalTransactionState.COMMIT_MESSAGE);

    Expect.eventually(Set.of(), () -> {
      var missing = new HashSet<>(acknowledged.keySet());
      missing.addAll(List.of("half", "delayed"));
      inboxes.forEach(each -> missing.removeAll(Set.copyOf(Stage.bodies(each.messages))));
      return missing;
    });
    for (var queue : queues) {
      var stored = new HashMap<Long, String>();
      Stage.read(List.of(queue)).forEach(got -> stored.put(got.getQueueOffset(), Stage.body(got)));
      acknowledged.forEach((body, result) -> {
        if (result.getMessageQueue().equals(queue)) {
          Expect.equal(body, stored.get(result.getQueueOffset()));
        }
      });
    }
  }

  private static void trySend(
      DefaultMQProducer producer, Message message, Map<String, SendResult> acknowledged) {
    try {
      var result = producer.send(message);
      if (result.getSendStatus() == SendStatus.SEND_OK) {
        acknowledged.put(Stage.body(message), result);
      }
    } catch (Exception whileTheBrokerIsAway) {
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(100));
    }
  }
}
