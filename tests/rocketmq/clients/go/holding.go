package main

import (
	"strconv"
	"sync"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// The brokers' delay levels are 1 s, 2 s, and then 1 s each.

func (s *Stage) AMessageWaitsForItsLevelOrTime() {
	to := s.createQueue()
	in := s.start(&inbox{})
	now := nowMs()
	dueMs := map[string]int64{"level": now + 2000, "time": now + 1500}
	send(to, s.message("level").WithDelayTimeLevel(2))
	timed := s.message("time")
	timed.WithProperty("TIMER_DELIVER_MS", strconv.FormatInt(dueMs["time"], 10))
	send(to, timed)
	if !*onSiltmq {
		dueMs["time"] -= 100 // RocketMQ rounds a time down to its timer's precision.
	}
	in.expect("level", "time")
	for _, got := range in.messages() {
		expect(arrivalMs(got) >= dueMs[string(got.Body)], "%s came early", got.Body)
	}
}

func (s *Stage) AFailingMessageIsRetriedAndThenDeadLettered() {
	to := s.createQueue()
	// The client looks for its retry topic at its start, before its heartbeat, and then every 30 s.
	check(s.start(&inbox{}).consumer.Shutdown())
	queuesOf("%RETRY%" + s.group)

	in := &inbox{strategy: claimAll, fails: func(*received) bool { return true }}
	s.start(in, consumer.WithMaxReconsumeTimes(2))
	result := send(to, s.message("bad").WithTag("tag"))
	dead := s.read(1, queuesOf("%DLQ%"+s.group)...)[0]
	in.expect("bad", "bad", "bad")
	tries := in.messages()
	for attempt, got := range append(in.messages(), dead) {
		equal(int32(attempt), got.ReconsumeTimes)
		equal(result.MsgID+" bad tag", got.MsgId+" "+string(got.Body)+" "+got.GetTags())
	}
	equal(s.topic, tries[2].Topic)
	expect(arrivalMs(tries[2]) >= arrivalMs(tries[0])+2000, "the retries came early")
}

type byBody = map[string]primitive.LocalTransactionState

// verdicts leaves a message in doubt unless it has a verdict for its body.
type verdicts struct {
	atOnce, onCheck byBody
	lock            sync.Mutex
	checked         []*received
}

func verdict(known byBody, body []byte) primitive.LocalTransactionState {
	if state, ok := known[string(body)]; ok {
		return state
	}
	return primitive.UnknowState
}

func (v *verdicts) ExecuteLocalTransaction(half *message) primitive.LocalTransactionState {
	return verdict(v.atOnce, half.Body)
}

func (v *verdicts) CheckLocalTransaction(half *received) primitive.LocalTransactionState {
	v.lock.Lock()
	defer v.lock.Unlock()
	v.checked = append(v.checked, half)
	return verdict(v.onCheck, half.Body)
}

func (s *Stage) startTransactional(listener *verdicts) rocketmq.TransactionProducer {
	started := must(rocketmq.NewTransactionProducer(listener, s.producerOptions()...))
	check(started.Start())
	s.shutdowns = append(s.shutdowns, started.Shutdown)
	return started
}

func (s *Stage) TransactionsEndAtOnceOrOnACheckBack() {
	to := s.createQueue()
	const commit, rollback = primitive.CommitMessageState, primitive.RollbackMessageState
	listener := &verdicts{
		atOnce:  byBody{"committed": commit, "undone": rollback},
		onCheck: byBody{"committed later": commit, "undone later": rollback},
	}
	transactional := s.startTransactional(listener)
	ids := map[string]string{}
	for _, body := range []string{"undone", "committed", "undone later", "committed later", "in doubt"} {
		ids[body] = must(transactional.SendMessageInTransaction(ctx, s.message(body))).MsgID
	}
	eventually([]string{"in doubt", "in doubt", "in doubt"}, func() []string {
		listener.lock.Lock()
		defer listener.lock.Unlock()
		for _, half := range listener.checked {
			equal(s.topic+" "+ids[string(half.Body)], half.Topic+" "+half.TransactionId)
		}
		latest := bodies(listener.checked)
		for len(latest) > 3 {
			latest = latest[1:]
		}
		return latest
	})
	equal([]string{"committed", "committed later"}, sorted(bodies(s.read(2, to))))
}

func (s *Stage) AnotherProducerOfTheGroupIsAskedOnceTheSenderHasGone() {
	to := s.createQueue()
	first := s.startTransactional(&verdicts{})
	must(first.SendMessageInTransaction(ctx, s.message("orphan")))
	check(first.Shutdown())
	second := s.startTransactional(&verdicts{
		atOnce:  byBody{"own": primitive.CommitMessageState},
		onCheck: byBody{"orphan": primitive.CommitMessageState},
	})
	// A producer knows no broker until it has sent something.
	must(second.SendMessageInTransaction(ctx, s.message("own")))
	equal([]string{"orphan", "own"}, sorted(bodies(s.read(2, to))))
}
