package memento

import "cmp"

// The standby takes over once its irreversible block leads by more than this.
const takeoverLead = 120

// takeoverSigns show the seconds in which a standby writer is already master,
// and its row in SYNC claims blocks that it has yet to copy from BKP_TRACES.
type takeoverSigns struct {
	// otherHead and otherIrreversible are the row that is not master, if there is one.
	otherHead, otherIrreversible *int64
	// notYetCopied says that BKP_TRACES has a final block above all of TRANSACTIONS.
	notYetCopied bool
	// flippedLast says that one commit wrote both rows, and none has followed.
	flippedLast bool
	// masterChanged stands in for notYetCopied where BKP_TRACES cannot be read.
	masterChanged bool
}

func (t takeoverSigns) underWay(v *view) bool {
	if t.notYetCopied {
		return true
	}
	onlyOldMastersRows := t.otherHead != nil && v.newest <= *t.otherHead && *t.otherHead < v.head
	if !onlyOldMastersRows {
		return false
	}
	farAhead := *t.otherHead < v.final || *t.otherIrreversible+takeoverLead < v.irreversible
	return t.masterChanged || t.flippedLast && farAhead
}

// correct cuts the view back to what the old master wrote and vouched for.
func (t takeoverSigns) correct(v *view, at position) {
	if !t.underWay(v) {
		return
	}
	vouched := cmp.Or(at.final, v.newest)
	if t.otherIrreversible != nil {
		vouched = *t.otherIrreversible
	}
	v.inTakeover, v.master = true, at.master
	v.head = v.newest
	v.final = min(v.final, v.head, vouched)
}
