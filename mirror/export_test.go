package mirror

import "github.com/hashicorp/raft"

func (n *Node) campaign() {
	answered := make(chan raft.RPCResponse, 1)
	request := &raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
	n.transport.inbound <- raft.RPC{Command: request, RespChan: answered}
	<-answered
}
