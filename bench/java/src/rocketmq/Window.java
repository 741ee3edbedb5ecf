import java.util.concurrent.Semaphore;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;

/** Bounds a producer's unanswered sends, which the client doesn't, and accepts only SEND_OK. */
final class Window implements SendCallback {
  private final int sends;
  private final Semaphore free;
  private final Writer.Answers answers;

  Window(int sends, Writer.Answers answers) {
    this.sends = sends;
    this.answers = answers;
    free = new Semaphore(sends);
  }

  /** Waits for room; returns the callback for one send. */
  SendCallback enter() throws InterruptedException {
    free.acquire();
    return this;
  }

  void awaitAnswers() throws InterruptedException {
    free.acquire(sends);
    free.release(sends);
  }

  @Override
  public void onSuccess(SendResult result) {
    if (result.getSendStatus() == SendStatus.SEND_OK) {
      answers.accept(result.getMessageQueue().getQueueId(), null);
      free.release();
    } else {
      onException(new IllegalStateException("a send ended with " + result.getSendStatus()));
    }
  }

  @Override
  public void onException(Throwable error) {
    answers.accept(-1, error);
    free.release();
  }
}
