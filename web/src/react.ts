import type { DescMessage, DescMethod, DescMethodUnary, MessageInitShape } from "@bufbuild/protobuf";
import { useLayoutEffect, useRef } from "react";
import type { Handler } from "./run.js";
import type { Binding, Registration, State, Tab } from "./tab.js";

/** Serves a browser capability while the component is mounted, with the handler of its latest render. */
export function useCapability<I extends DescMessage, O extends DescMessage>(
  tab: Tab,
  method: DescMethodUnary<I, O>,
  handler: Handler<I, NoInfer<O>>,
  state: State = {},
): void {
  const latest = useRef(handler);
  const registration = useRef<Registration | undefined>(undefined);
  useLayoutEffect(() => {
    registration.current = tab.register(method, (input, context) => latest.current(input, context), { hidden: true });
    return registration.current.unregister;
  }, [tab, method]);
  useLayoutEffect(() => {
    latest.current = handler;
    registration.current?.update(state);
  });
}

/** Binds a contextual capability while the component is mounted, to the values of its latest render. */
export function useBinding<I extends DescMessage>(
  tab: Tab,
  method: DescMethod & { input: I },
  values: MessageInitShape<NoInfer<I>>,
  state: State = {},
): void {
  const binding = useRef<Binding<I> | undefined>(undefined);
  useLayoutEffect(() => {
    binding.current = tab.bind(method, {} as MessageInitShape<I>, { hidden: true });
    return binding.current.unregister;
  }, [tab, method]);
  useLayoutEffect(() => binding.current?.update(values, state));
}
