package engine

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/appa-lang/appa/vm"
)

// parallelQuestions bounds the consults that one event has under way.
const parallelQuestions = 16

// answerAtOnce answers what needs no waiting for anyone but the store: records,
// and, while no family is locked, the file system.
func (w *worker) answerAtOnce(q vm.Question) (vm.Answer, bool) {
	switch {
	case q.Topic == vm.AskRecord || q.Topic == vm.AskRecords:
		var answer vm.Answer
		if w.unread == nil {
			answer, w.unread = w.readRecords(q)
		}
		if w.unread != nil {
			return vm.Answer{Text: w.unread.Error()}, true
		}
		return answer, true
	case q.Topic != vm.AskFiles:
		return vm.Answer{}, false
	case w.config.Files == nil:
		return vm.Answer{Status: vm.Unknown}, true
	case w.locked == nil:
		return w.config.Files.Answer(w.policy.Policy, &w.stepper.Env, q), true
	}
	return vm.Answer{}, false
}

func (w *worker) readRecords(q vm.Question) (vm.Answer, error) {
	w.key = append(w.key[:0], q.Key...)
	if q.Topic == vm.AskRecords {
		w.found = nil
		err := w.config.Store.Records(w.ctx, w.key, w.collect)
		return vm.Answer{Status: vm.Known, List: w.found}, err
	}
	value, err := w.config.Store.Record(w.ctx, w.key)
	if value == nil {
		return vm.Answer{Status: vm.Unknown}, err
	}
	return vm.Answer{Status: vm.Known, Text: vm.Borrow(value)}, err
}

// fetch answers the pending questions. No family is locked.
func (w *worker) fetch() error {
	questions := w.stepper.Answers.TakePending()
	answers := make([]vm.Answer, len(questions))
	services := w.serving.Load().services
	var consults errgroup.Group
	consults.SetLimit(parallelQuestions)
	var failedSources sync.Map
	var reviews []int
	for i, q := range questions {
		switch {
		case q.Topic == vm.AskFiles:
			answers[i], _ = w.answerAtOnce(q)
		case w.isHuman(q):
			reviews = append(reviews, i)
		case services == nil:
			answers[i].Text = "no service is bound"
		default:
			consults.Go(func() (err error) {
				defer func() {
					if cause := recover(); cause != nil {
						err = &refusal{"engine_invariant", fmt.Errorf("a consult met a fault of its own: %T", cause)}
					}
				}()
				answers[i] = w.consult(services, q, &failedSources)
				return nil
			})
		}
	}
	// A person answers one question at a time.
	var err error
	for _, i := range reviews {
		if err == nil {
			answers[i], err = w.askPerson(questions[i])
		}
	}
	if err = errors.Join(err, consults.Wait()); err != nil {
		return err
	}
	for i, q := range questions {
		w.stepper.Answers.Add(q, answers[i])
	}
	return nil
}

// consult gives a source's failure for its other questions too. One voids the step, and each might take a whole timeout.
func (w *worker) consult(services Services, q vm.Question, failedSources *sync.Map) vm.Answer {
	ofSource := q.Topic == vm.AskMembers || q.Topic == vm.AskPrincipal || q.Topic == vm.AskFact
	if failure, failed := failedSources.Load(q.Name); failed && ofSource {
		return failure.(vm.Answer)
	}
	answer := services.Answer(w.ctx, w.policy.Policy, q)
	if answer.Status == vm.Failed && ofSource {
		failedSources.Store(q.Name, answer)
	}
	return answer
}

func (w *worker) isHuman(q vm.Question) bool {
	return q.Topic == vm.AskAuthority && !w.config.StandInReviewer &&
		slices.ContainsFunc(w.policy.Authorities, func(a vm.Authority) bool { return a.Name == q.Name && a.Via.Builtin == vm.BuiltinHuman })
}

func (w *worker) askPerson(q vm.Question) (vm.Answer, error) {
	if w.review == nil {
		return vm.Answer{Text: "there is no way to reach a person"}, nil
	}
	var request vm.RulingRequest
	if err := json.Unmarshal([]byte(q.Key), &request); err != nil {
		return vm.Answer{}, &refusal{"engine_invariant", err}
	}
	ruling, err := w.review(w.ctx, q.Name, request)
	if errors.Is(err, ErrReviewDeferred) {
		return vm.Answer{}, err
	}
	var text []byte
	if err == nil {
		text, err = json.Marshal(ruling)
	}
	if err != nil {
		return vm.Answer{Text: err.Error()}, nil
	}
	return vm.Answer{Status: vm.Known, Text: string(text)}, nil
}
