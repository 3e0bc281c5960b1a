// Command promcheck parses alerting rules and queries with Prometheus's own
// code. It is a module of its own, so that Prometheus stays out of the go.mod of
// everyone who embeds routepace.
//
// It reads {"rules": "a rule file", "queries": ["..."]} and prints the labels
// that each selector matches on, as [[{"name", "op", "value"}]].
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/rulefmt"
	"github.com/prometheus/prometheus/promql/parser"
)

type matcher struct {
	Name  string `json:"name"`
	Op    string `json:"op"`
	Value string `json:"value"`
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	var input struct {
		Rules   string
		Queries []string
	}
	if err := json.NewDecoder(os.Stdin).Decode(&input); err != nil {
		return fmt.Errorf("reading the input: %w", err)
	}
	promQL := parser.NewParser(parser.Options{})
	rules, errs := rulefmt.Parse([]byte(input.Rules), false, model.LegacyValidation, promQL, slog.Default())
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	queries := input.Queries
	for _, group := range rules.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, rule.Expr)
		}
	}

	var selectors [][]matcher
	for _, query := range queries {
		expr, err := promQL.ParseExpr(query)
		if err != nil {
			return fmt.Errorf("%s: %w", query, err)
		}
		for _, selector := range parser.ExtractSelectors(expr) {
			var matchers []matcher
			for _, m := range selector {
				matchers = append(matchers, matcher{m.Name, m.Type.String(), m.Value})
			}
			selectors = append(selectors, matchers)
		}
	}
	return json.NewEncoder(os.Stdout).Encode(selectors)
}
