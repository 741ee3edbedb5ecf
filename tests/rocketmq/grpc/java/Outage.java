import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.rocketmq.client.apis.producer.Producer;

/**
 * Takes the endpoints and a topic. It sends each line of its input as a FIFO message, until that
 * succeeds, and prints what its push consumer gets.
 */
public final class Outage {
  public static void main(String[] arguments) throws Exception {
    Stage stage = new Stage(arguments[0], arguments[1]);
    Producer producer = stage.producer();
    stage.push(
        message -> {
          System.out.println("got " + Stage.text(message));
          return true;
        });
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      while (!isSent(producer, stage, line)) {
        Thread.sleep(100);
      }
    }
    Runtime.getRuntime().halt(0);
  }

  private static boolean isSent(Producer producer, Stage stage, String line) {
    try {
      producer.send(stage.message(line).setMessageGroup(line.split(" ")[0]).build());
      return true;
    } catch (Exception refusal) {
      return false;
    }
  }
}
