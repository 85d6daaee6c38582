package engine

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/appa-lang/appa/runtime/store"
	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/trajectory"
)

// deletionsAtOnce bounds one commit of ForgetDeletedFiles.
const deletionsAtOnce = 1000

// ForgetDeletedFiles deletes the labels that families share of files which were written before a time and are gone.
// Without the agent's file system it deletes none.
func (e *Engine) ForgetDeletedFiles(ctx context.Context, before time.Time) error {
	if e.config.Files == nil {
		return nil
	}
	var gone []store.Write
	err := e.config.Store.Records(ctx, []byte(trajectory.SharedFileRecords), func(key, record []byte) error {
		if path, settled := trajectory.SettledFile(record, before); settled {
			answer := e.config.Files.Answer(e.Policy(), &vm.Env{}, vm.Question{Topic: vm.AskFiles, Name: vm.FilesResolve, Key: path})
			if slices.Contains(answer.List, vm.FileMissing) {
				gone = append(gone, store.Write{Key: bytes.Clone(key)})
			}
		}
		return nil
	})
	for records := range slices.Chunk(gone, deletionsAtOnce) {
		if err == nil {
			err = e.config.Store.Commit(ctx, &store.Batch{Records: records})
		}
	}
	return err
}
