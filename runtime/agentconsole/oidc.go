package agentconsole

import (
	"context"
	"crypto/rand"
	"net/url"
	"time"

	"golang.org/x/oauth2"
)

const (
	flowLife        = 10 * time.Minute
	exchangeTimeout = 10 * time.Second
)

// leaveForIssuer starts the code flow. What its end must check travels in a
// cookie, which ties the flow to this browser and to no replica.
func (c *console) leaveForIssuer(v *visit) error {
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	flow := url.Values{"state": {state}, "verifier": {verifier}, "next": {localPage(v.query("next"))}}
	v.setCookie(flowCookie, flow.Encode(), flowLife)
	return v.redirect(c.OIDC.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier)))
}

func (c *console) returnFromIssuer(v *visit) error {
	flow, _ := url.ParseQuery(v.cookie(flowCookie)) // A damaged cookie has no state to match.
	next := flow.Get("next")
	if !matches(flow.Get("state"), v.query("state")) {
		return c.askToSignIn(v, next, "That sign-in took too long, or was started in another tab or browser.")
	}
	v.setCookie(flowCookie, "", -time.Second)
	if v.query("code") == "" {
		return c.askToSignIn(v, next, "Your identity provider did not sign you in.")
	}
	ctx, cancel := context.WithTimeout(v.r.Context(), exchangeTimeout)
	defer cancel()
	tokens, err := c.OIDC.Exchange(ctx, v.query("code"), oauth2.VerifierOption(flow.Get("verifier")))
	if err != nil {
		c.rt.Logger().WarnContext(ctx, "agentconsole: the identity provider refused a code", "cause", err)
		return c.askToSignIn(v, next, "Your identity provider did not confirm the sign-in.")
	}
	idToken, _ := tokens.Extra("id_token").(string)
	return c.startSession(v, idToken, next, "Your account is not an approver's or an operator's.")
}
