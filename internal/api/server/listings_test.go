package server

import (
	"reflect"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
)

func TestAListingNoticesAChangeInAnyField(t *testing.T) {
	changed := []any{
		"a", brig.TierVM, brig.Paused, brig.KeptFiles, true, time.Now(), []string{"a"}, map[string]string{"a": "b"},
		brig.Limits{CPU: 1}, &brig.Usage{}, brig.PausePolicy{AtDeadline: true},
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[brig.SessionInfo]()) {
		var before, after brig.SessionInfo
		for _, value := range changed {
			if reflect.TypeOf(value) == field.Type {
				reflect.ValueOf(&after).Elem().FieldByIndex(field.Index).Set(reflect.ValueOf(value))
			}
		}
		if same(&before, &after) || !same(&after, &after) {
			t.Errorf("same does not compare %s", field.Name)
		}
	}
}

func TestALabelOfAMetricStaysText(t *testing.T) {
	if got := labelValue("a\"} 1\n\\\xff"); got != `"a\"} 1\n\\`+"\uFFFD\"" {
		t.Error(got)
	}
}
