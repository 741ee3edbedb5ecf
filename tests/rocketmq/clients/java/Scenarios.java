import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.lang.reflect.InvocationTargetException;
import java.util.ArrayList;
import java.util.Base64;

/**
 * Runs scenarios with rocketmq-client: the public static methods that take a Stage. Each argument
 * is a list of Class.method, with commas, to run side by side. scenario_runs.py reads the output.
 */
public final class Scenarios {
  private static final BufferedReader INPUT = new BufferedReader(new InputStreamReader(System.in));

  public static void main(String[] waves) throws Exception {
    try {
      Stage.startSharedClients();
      for (String wave : waves) {
        var threads = new ArrayList<Thread>();
        for (String scenario : wave.split(",")) {
          threads.add(new Thread(() -> run(scenario)));
        }
        threads.forEach(Thread::start);
        for (Thread thread : threads) {
          thread.join();
        }
      }
    } catch (Throwable error) {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
    Runtime.getRuntime().halt(0);
  }

  /** Has the test do something, and returns when it has. */
  static synchronized void ask(String action, String topic) throws IOException {
    System.out.println("ask " + action + " " + topic);
    Expect.equal("done", INPUT.readLine());
  }

  private static void run(String scenario) {
    String[] parts = scenario.split("\\.");
    var failure = new StringWriter();
    try (var stage = new Stage(parts[1])) {
      Class.forName(parts[0]).getMethod(parts[1], Stage.class).invoke(null, stage);
    } catch (Throwable error) {
      var cause = error instanceof InvocationTargetException ? error.getCause() : error;
      cause.printStackTrace(new PrintWriter(failure));
    }
    String encoded = Base64.getEncoder().encodeToString(failure.toString().getBytes(UTF_8));
    System.out.println("result " + scenario + " " + encoded);
  }
}
