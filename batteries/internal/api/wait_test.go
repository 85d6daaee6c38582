package api

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// Slack stops a long listing of users for half a minute, and one that began again each time would never end.
func TestARateLimitIsWaitedOutIfTheDeadlineAllows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for timeout, waits := range map[time.Duration]bool{5 * time.Second: false, 5 * time.Minute: true} {
			var c Client
			c.pause("users.list", 30*time.Second)
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			if err := c.awaitTurn(ctx, "users.list"); (err == nil) != waits {
				t.Errorf("with %v left: %v", timeout, err)
			}
			cancel()
		}
	})
}
