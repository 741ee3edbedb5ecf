package main

import (
	"reflect"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

func (s *Stage) APushConsumerGetsTheBacklogAndThenNewMessages() {
	queues := createTopic(s.topic, 3)
	deal(numbered(0, 120), queues...)
	in := s.start(&inbox{})
	in.expect(numbered(0, 120)...)
	deal(numbered(120, 130), queues...)
	in.expect(numbered(0, 130)...)
}

func (s *Stage) APullSaysWhatItFoundAndWhereToGoOn() {
	from := s.createQueue()
	deal(numbered(0, 10), from)
	s.read(10, from)
	puller := s.startPullConsumer(s.topic)
	middle := must(puller.PullFrom(ctx, from, 3, 4))
	equal(primitive.PullFound, middle.Status)
	equal(numbered(3, 7), bodies(middle.GetMessageExts()))
	equal([]int64{0, 7, 10}, []int64{middle.MinOffset, middle.NextBeginOffset, middle.MaxOffset})
	beyond := must(puller.PullFrom(ctx, from, 11, 4))
	equal(primitive.PullOffsetIllegal, beyond.Status)
	equal(10, beyond.NextBeginOffset)
}

func (s *Stage) APollingConsumerResumesAfterWhatItAcknowledged() {
	from := s.createQueue()
	for _, sent := range [][]string{numbered(0, 10), numbered(10, 20)} {
		deal(sent, from)
		poller := s.startPullConsumer(s.topic, consumer.WithStrategy(claimAll))
		var got []string
		eventually(sent, func() []string {
			if polled, err := poller.Poll(ctx, time.Second); err == nil {
				got = append(got, bodies(polled.GetMsgList())...)
				poller.ACK(ctx, polled, consumer.ConsumeSuccess)
			}
			return got
		})
		eventually(must(poller.CurrentOffset(from)), func() int64 {
			check(poller.PersistOffset(ctx, s.topic))
			return s.committed(from)
		})
		check(poller.Shutdown())
	}
}

func (s *Stage) ANewGroupReadsAYoungQueueFromItsStart() {
	deal(numbered(0, 5), s.createQueue())
	s.start(&inbox{}, consumer.WithConsumeFromWhere(consumer.ConsumeFromLastOffset)).expect(numbered(0, 5)...)
}

func (s *Stage) ABroadcastCanStartAtTheLastOffset() {
	to := s.createQueue()
	deal(numbered(0, 5), to)
	s.read(5, to)
	in := s.startBroadcast(consumer.WithConsumeFromWhere(consumer.ConsumeFromLastOffset))
	// Only a delivery shows that the start is fixed. Resume would race with the client's own
	// first rebalance, and both would then pull the queue.
	end := 5
	eventually(true, func() bool {
		deal(numbered(end, end+1), to)
		end++
		return len(in.messages()) > 0
	})
	deal(numbered(end, end+5), to)
	eventually(true, func() bool {
		got := sorted(bodies(in.messages()))
		return len(got) > 5 && len(got) <= end && reflect.DeepEqual(got, numbered(end+5-len(got), end+5))
	})
}

func (s *Stage) ABroadcastCanStartAtATime() {
	to := s.createQueue()
	deal(numbered(0, 5), to)
	nextSecond := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(nextSecond) + time.Millisecond)
	deal(numbered(5, 7), to)
	s.read(7, to)
	in := s.startBroadcast(
		consumer.WithConsumeFromWhere(consumer.ConsumeFromTimestamp),
		consumer.WithConsumeTimestamp(nextSecond.UTC().Format("20060102150405")))
	deal(numbered(7, 10), to)
	in.expect(numbered(5, 10)...)
}

func (s *Stage) ARestartedPushConsumerGoesOnWhereItStopped() {
	queues := createTopic(s.topic, 2)
	deal(numbered(0, 20), queues...)
	first := s.start(&inbox{})
	first.expect(numbered(0, 20)...)
	first.stop(s.topic)
	s.expectCommitted(10, queues...)
	deal(numbered(20, 30), queues...)
	s.start(&inbox{strategy: claimAll}).expect(numbered(20, 30)...)
}

func (s *Stage) TagsPickMessages() {
	s.sendOrders()
	selector := consumer.MessageSelector{Type: consumer.TAG, Expression: "refunded || shipped"}
	s.start(&inbox{selector: selector}).expect("b", "d")
}

func (s *Stage) SqlPicksMessages() {
	s.sendOrders()
	const condition = "TAGS <> 'refunded' AND total >= 100"
	selector := consumer.MessageSelector{Type: consumer.SQL92, Expression: condition}
	s.start(&inbox{selector: selector}).expect("c", "d")
}

func (s *Stage) sendOrders() {
	to := s.createQueue()
	for _, order := range [][]string{
		{"a", "paid", "5"}, {"b", "refunded", "120"}, {"c", "paid", "250"}, {"d", "shipped", "2000"},
	} {
		sent := s.message(order[0]).WithTag(order[1])
		sent.WithProperty("total", order[2])
		send(to, sent)
	}
}

// startBroadcast is for start positions, since a clustering group reads a young queue from its start.
func (s *Stage) startBroadcast(options ...consumer.Option) *inbox {
	return s.start(&inbox{}, append(options, consumer.WithConsumerModel(consumer.BroadCasting))...)
}

// expectCommitted waits, since clients commit one-way.
func (s *Stage) expectCommitted(offset int64, queues ...*queue) {
	for _, each := range queues {
		eventually(offset, func() int64 { return s.committed(each) })
	}
}

// committed asks through a new client, since each remembers the first answer.
func (s *Stage) committed(of *queue) int64 {
	observer := s.startPullConsumer(s.topic)
	defer observer.Shutdown()
	return must(observer.CurrentOffset(of))
}
