package main

import (
	"context"
	"strconv"
	"sync"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// inbox is a push consumer that keeps what it gets.
type inbox struct {
	selector consumer.MessageSelector
	fails    func(*received) bool
	strategy consumer.AllocateStrategy

	consumer rocketmq.PushConsumer
	lock     sync.Mutex
	got      []*received
	share    int
}

// claimAll ignores other members. A client that has been shut down may reconnect and stay one.
func claimAll(_, _ string, all []*queue, _ []string) []*queue {
	return all
}

func (s *Stage) start(in *inbox, options ...consumer.Option) *inbox {
	if in.strategy == nil {
		in.strategy = consumer.AllocateByAveragely
	}
	allocate := func(group, member string, all []*queue, members []string) []*queue {
		share := in.strategy(group, member, all, members)
		in.lock.Lock()
		defer in.lock.Unlock()
		if len(all) > 0 && all[0].Topic == s.topic {
			in.share = len(share)
		}
		return share
	}
	options = append(options, consumer.WithStrategy(allocate))
	in.consumer = must(rocketmq.NewPushConsumer(s.consumerOptions(options...)...))
	check(in.consumer.Subscribe(s.topic, in.selector, in.receive))
	check(in.consumer.Start())
	s.shutdowns = append(s.shutdowns, in.consumer.Shutdown)
	return in
}

func (in *inbox) receive(_ context.Context, batch ...*received) (consumer.ConsumeResult, error) {
	in.lock.Lock()
	defer in.lock.Unlock()
	in.got = append(in.got, batch...)
	if in.fails != nil && in.fails(batch[0]) {
		return consumer.ConsumeRetryLater, nil
	}
	return consumer.ConsumeSuccess, nil
}

func (in *inbox) messages() []*received {
	in.lock.Lock()
	defer in.lock.Unlock()
	return append([]*received(nil), in.got...)
}

// expect waits until it has got these, each once, and no other.
func (in *inbox) expect(wanted ...string) {
	eventually(sorted(wanted), func() []string { return sorted(bodies(in.messages())) })
}

func (in *inbox) expectInOrder(wanted []string) {
	eventually(wanted, func() []string { return bodies(in.messages()) })
}

// expectShare waits until a rebalance has given it so many of the topic's queues.
func (in *inbox) expectShare(count int) {
	eventually(count, func() int {
		in.lock.Lock()
		defer in.lock.Unlock()
		return in.share
	})
}

// stop waits for the client to note that all is consumed, which it does after the callback.
func (in *inbox) stop(topic string) {
	eventually(int64(0), func() int64 { return in.consumer.GetOffsetDiffMap()[topic] })
	check(in.consumer.Shutdown())
}

// arrivalMs is when a consumer was handed the message.
func arrivalMs(got *received) int64 {
	return must(strconv.ParseInt(got.GetProperty(primitive.PropertyConsumeStartTime), 10, 64))
}
