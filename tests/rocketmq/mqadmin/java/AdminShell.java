import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** Runs mqadmin once for each line of input, and keeps clients for it to look at. */
public class AdminShell {
    private static class Tool extends MQAdminStartup {
        static void run(String[] words) {
            SUB_COMMANDS.clear(); // some can run only once
            main0(words, null);
        }
    }

    private static final List<String> consumed = new CopyOnWriteArrayList<>();
    private static final List<Runnable> endings = new ArrayList<>();

    public static void main(String[] unused) throws Exception {
        System.setErr(System.out);
        var main = Thread.currentThread();
        Executors.newSingleThreadScheduledExecutor()
                .scheduleWithFixedDelay(() -> hurryShutdown(main), 0, 20, TimeUnit.MILLISECONDS);
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split("\t");
            switch (words[0]) {
                case "start-consumer" -> startConsumer(words[1], words[2], words[3], words[4]);
                case "start-producer" -> startProducer(words[1], words[2], words[3]);
                case "consumed" -> consumed.forEach(System.out::println);
                case "stop-clients" -> {
                    endings.forEach(Runnable::run);
                    endings.clear();
                    consumed.clear();
                }
                default -> Tool.run(words);
            }
            System.out.println("\n<done>");
        }
        System.exit(0);
    }

    /** Each command ends by waiting for a thread that sleeps for 3 s at a time. */
    private static void hurryShutdown(Thread main) {
        if (main.getState() != Thread.State.TIMED_WAITING || !isIn(main, "ServiceThread.shutdown")) {
            return;
        }
        var threads = new Thread[2 * Thread.activeCount()];
        for (int n = Thread.enumerate(threads) - 1; n >= 0; n--) {
            if (threads[n].getName().equals("NettyEventExecutor") && isIn(threads[n], "Queue.poll")) {
                threads[n].interrupt();
            }
        }
    }

    private static boolean isIn(Thread thread, String method) {
        return Arrays.toString(thread.getStackTrace()).contains(method + "(");
    }

    private static void startConsumer(String nameServer, String group, String topic, String tags)
            throws Exception {
        var consumer = new DefaultMQPushConsumer(group);
        consumer.setNamesrvAddr(nameServer);
        consumer.setClientIP("127.0.0.1");
        consumer.setPersistConsumerOffsetInterval(200);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.subscribe(topic, tags);
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            messages.forEach(each -> consumed.add(group + ":" + new String(each.getBody())));
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
        endings.add(consumer::shutdown);
    }

    private static void startProducer(String nameServer, String group, String topic)
            throws Exception {
        var producer = new DefaultMQProducer(group, true, null);
        producer.setNamesrvAddr(nameServer);
        producer.setClientIP("127.0.0.1");
        producer.setHeartbeatBrokerInterval(200);
        producer.start();
        System.out.println(producer.send(new Message(topic, "traced".getBytes())).getMsgId());
        endings.add(producer::shutdown);
    }
}
