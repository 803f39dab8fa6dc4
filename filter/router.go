package filter

// Router places destinations by a set of rules. It is safe for concurrent use.
type Router struct {
	selectors []selector
	stores    []string // by rule; empty for a per-destination rule
	catchAll  int      // noRule without one
}

const noRule = -1

// Placement is where a destination belongs.
type Placement struct {
	Store string // also the name of the store's folder
	Rule  int    // index of the rule; -1 if none matched, and Store is DefaultStore
}

// New checks the rules and returns their router. It refuses a bad pattern or
// store name, two rules with the same patterns, and a second catch-all. Its
// errors are of type [*RuleError].
func New(rules []Rule) (*Router, error) {
	r := &Router{catchAll: noRule}
	taken := map[string]int{}
	for i, rule := range rules {
		keys, err := r.add(i, rule)
		if err != nil {
			return nil, &RuleError{Index: i, Err: err}
		}
		for _, key := range keys {
			if first, ok := taken[key]; ok && first != i {
				return nil, &RuleError{Index: i, Err: invalid("duplicate of rule %d (%s)", first+1, rules[first])}
			}
			taken[key] = i
		}
	}
	return r, nil
}

// add returns the sets of patterns that no other rule may have: that of each
// field, and that of the whole rule, which is empty for the catch-all.
func (r *Router) add(index int, rule Rule) ([]string, error) {
	var keys []string
	var members []pattern
	for kind, source := range [...]string{Queue: rule.Queue, Topic: rule.Topic} {
		if source == "" {
			continue
		}
		s, err := parseSelector(index, Kind(kind), source)
		if err != nil {
			return nil, err
		}
		r.selectors = append(r.selectors, s)
		members = append(members, s.members...)
		keys = append(keys, canonical(s.members))
	}
	if len(members) == 0 {
		r.catchAll = index
	}
	store, err := sharedStore(rule, members)
	if err != nil {
		return nil, err
	}
	r.stores = append(r.stores, store)
	return append(keys, canonical(members)), nil
}

func sharedStore(rule Rule, members []pattern) (string, error) {
	switch {
	case rule.PerDestination && rule.Store != "":
		return "", invalid("a rule with a store per destination cannot also name the store %q", rule.Store)
	case rule.PerDestination:
		return "", nil
	case rule.Store != "":
		return rule.Store, CheckStoreName(rule.Store)
	case len(members) == 0:
		return DefaultStore, nil
	}
	return ruleStore(members), nil
}

// Place returns the store for a destination. The answer does not depend on the
// order of the rules.
func (r *Router) Place(kind Kind, name string) Placement {
	rule := r.ruleFor(kind, bare(name))
	switch {
	case rule == noRule:
		return Placement{Store: DefaultStore, Rule: noRule}
	case r.stores[rule] == "":
		return Placement{Store: destinationStore(kind, name), Rule: rule}
	}
	return Placement{Store: r.stores[rule], Rule: rule}
}

func (r *Router) ruleFor(kind Kind, name string) int {
	path := segments(name)
	var matching []candidate
	for i := range r.selectors {
		if c, ok := r.selectors[i].match(kind, path); ok {
			matching = append(matching, c)
		}
	}
	if len(matching) == 0 {
		return r.catchAll
	}
	return choose(name, matching).rule
}

// RuleOf returns the first rule whose shared store has the given name. It does
// not know the stores of per-destination rules.
func (r *Router) RuleOf(store string) (index int, ok bool) {
	for i, name := range r.stores {
		if name != "" && name == store {
			return i, true
		}
	}
	return noRule, false
}
