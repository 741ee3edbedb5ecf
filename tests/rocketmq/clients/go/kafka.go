package main

import "strings"

// The other side of these is in kafka_side.py.

func (s *Stage) AKafkaClientsRecordsAreRead() {
	from := s.createQueue()
	s.ask("write_records")
	stored := s.read(5, from)
	equal([]string{"full", "gzip", "snappy", "lz4", "zstd"}, bodies(stored))
	equal("paid", stored[0].GetTags())
	equal("order-1 alice", stored[0].GetKeys())
	equal("Zürich", stored[0].GetProperty("city"))
	equal("customer-7", stored[0].GetProperty("__SHARDINGKEY"))
}

func (s *Stage) AKafkaClientReadsWhatWasSent() {
	to := s.createQueue()
	full := s.message("full").WithTag("paid").WithKeys([]string{"order-1", "alice"})
	full.WithProperty("__SHARDINGKEY", "customer-7") // WithShardingKey sets another property.
	full.WithProperty("city", "Zürich")
	send(to, full)
	send(to, s.message(strings.Repeat("ZLIB ", 50_000)))
	s.ask("check_records")
}

func (s *Stage) AKafkaTransactionIsSeenOnlyOnceCommitted() {
	to := s.createQueue()
	in := s.start(&inbox{})
	s.ask("commit_abort_and_leave_open")
	send(to, s.message("behind"))
	in.expect("committed", "plain")
	equal([]string{"committed", "plain"}, bodies(s.read(2, to)))
	s.ask("commit")
	in.expect("committed", "plain", "open", "behind")
}
