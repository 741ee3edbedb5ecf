package main

import (
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
)

var orderly = []consumer.Option{
	consumer.WithConsumerOrder(true), consumer.WithRebalanceLockInterval(500 * time.Millisecond),
}

// This client says no farewell, so its closed connection tells the broker that it has gone.
func (s *Stage) QueuesAreSharedAsMembersComeAndGo() {
	queues := createTopic(s.topic, 4)
	stayer := s.start(&inbox{})
	stayer.expectShare(4)
	visitor := s.start(&inbox{})
	stayer.expectShare(2)
	visitor.expectShare(2)
	stayer.consumer.Resume() // By its return, the queues that it has lost are dropped.
	deal(numbered(0, 10), queues[:2]...)
	deal(numbered(10, 20), queues[2:]...)
	stayer.expect(numbered(0, 10)...)
	visitor.expect(numbered(10, 20)...)

	// Its last commit is one-way and may come after its leaving, so its messages may be repeated.
	visitor.stop(s.topic)
	stayer.expectShare(4)
	deal(numbered(20, 40), queues...)
	eventually(append(numbered(0, 10), numbered(20, 40)...), func() (own []string) {
		for _, body := range sorted(bodies(stayer.messages())) {
			if body < "m00010" || body >= "m00020" {
				own = append(own, body)
			}
		}
		return own
	})
}

func (s *Stage) ABroadcastReachesEveryMember() {
	queues := createTopic(s.topic, 2)
	broadcasting := consumer.WithConsumerModel(consumer.BroadCasting)
	members := []*inbox{s.start(&inbox{}, broadcasting), s.start(&inbox{}, broadcasting)}
	deal(numbered(0, 20), queues...)
	for _, member := range members {
		member.expect(numbered(0, 20)...)
	}
}

func (s *Stage) ALockedQueueWaitsForItsHolderToLeave() {
	to := s.createQueue()
	deal(numbered(0, 20), to)
	// A renewal that races with Shutdown takes the lock again after the unlock, for a whole lease.
	seldom := consumer.WithRebalanceLockInterval(5 * time.Second)
	holder := s.start(&inbox{strategy: claimAll}, consumer.WithConsumerOrder(true), seldom)
	holder.expectInOrder(numbered(0, 20))
	rival := s.start(&inbox{strategy: claimAll}, orderly...)
	rival.expectShare(1)
	// Long enough for the rival to pull, if it had the lock.
	time.Sleep(3500 * time.Millisecond)
	deal(numbered(20, 40), to)
	holder.expectInOrder(numbered(0, 40))
	equal(0, len(rival.messages()))

	holder.stop(s.topic)
	deal(numbered(40, 50), to)
	eventually(numbered(40, 50), func() []string {
		rival.consumer.Resume()
		// The holder unlocks before its last commit, so the rival may repeat some.
		got := bodies(rival.messages())
		for len(got) > 0 && got[0] < "m00040" {
			got = got[1:]
		}
		return got
	})
}
