import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.util.Arrays;
import java.util.List;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs one of Kafka's command-line tools for each line of input, so that many share a JVM.
 * A line is a JSON array of the main class and its arguments; an answer, of status and output.
 */
public final class Tools {
  /** An Error, so that no tool catches it as its own failure. */
  private static final class Exited extends Error {}

  private static Integer status;

  public static void main(String[] ignored) throws Exception {
    var json = new ObjectMapper();
    var answers = System.out;
    var output = new ByteArrayOutputStream();
    System.setOut(new PrintStream(output, true, UTF_8));
    System.setErr(System.out);
    Exit.setExitProcedure((code, message) -> {
      status = status == null ? code : status;
      throw new Exited();
    });
    var lines = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line; (line = lines.readLine()) != null; output.reset()) {
      run(json.readValue(line, String[].class));
      answers.println(json.writeValueAsString(List.of(status, output.toString(UTF_8))));
    }
  }

  private static void run(String[] words) throws ReflectiveOperationException {
    status = null;
    Object arguments = Arrays.copyOfRange(words, 1, words.length);
    try {
      Class.forName(words[0]).getMethod("main", String[].class).invoke(null, arguments);
      status = status == null ? 0 : status;
    } catch (InvocationTargetException thrown) {
      if (status == null) {
        thrown.getCause().printStackTrace();
        status = 1;
      }
    }
  }
}
