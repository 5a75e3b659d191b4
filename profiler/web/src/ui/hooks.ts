// State that outlives a render: the URL, answers that take time, and sizes.

import type { RefObject } from "preact";
import { useCallback, useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { fromHash, type Selection, toHash } from "../model/selection.ts";

/** With `replace`, Back does not return to what was there before. */
export type Choose = (changes: Partial<Selection>, how?: "replace") => void;

export function useSelection(): [Selection, Choose] {
  const [hash, setHash] = useState(location.hash);
  const chosenTheme = useRef<string | undefined>(undefined);
  const choose = useCallback<Choose>((changes, how) => {
    chosenTheme.current = changes.theme ?? chosenTheme.current;
    const old = fromHash(location.hash);
    const next = toHash({ ...old, ...("range" in changes && { last: "" }), ...changes });
    if (next === toHash(old)) return;
    history[how === "replace" ? "replaceState" : "pushState"](null, "", next);
    setHash(next);
  }, []);
  useListener("popstate", () => {
    // The theme is in the URL for a reload, but is no step that Back undoes.
    if (chosenTheme.current) choose({ theme: chosenTheme.current }, "replace");
    setHash(location.hash);
  });
  return [useMemo(() => fromHash(hash), [hash]), choose];
}

export function useListener<K extends keyof WindowEventMap>(
  type: K,
  listener: (event: WindowEventMap[K]) => void,
): void {
  useLayoutEffect(() => {
    addEventListener(type, listener);
    return () => removeEventListener(type, listener);
  });
}

export interface Answer<T> {
  /** The last that has arrived, which stays while the next is on its way. */
  value?: T;
  error?: string;
  isLoading: boolean;
  /** Whether the value answers another key than the present one, or its request has failed. */
  isStale: boolean;
  askAgain(): void;
}

/** Asks whenever the JSON of `key` changes. A key of null asks nothing. */
export function useAnswer<T>(key: unknown, ask: (signal: AbortSignal) => Promise<T>): Answer<T> {
  const [attempt, setAttempt] = useState(0);
  const [last, setLast] = useState<{
    question?: string;
    subject?: string;
    value?: T;
    error?: string;
  }>({});
  const subject = JSON.stringify(key);
  const question = key === null ? undefined : `${attempt} ${subject}`;
  useLayoutEffect(() => {
    if (!question) return;
    const controller = new AbortController();
    const settle = (result: { value?: T; error?: string }) => {
      if (!controller.signal.aborted)
        setLast((old) => ({ value: old.value, question, subject, ...result }));
    };
    ask(controller.signal).then(
      (value) => settle({ value }),
      (error: Error) => settle({ error: error.message }),
    );
    return () => controller.abort();
  }, [question]);
  const askAgain = useCallback(() => setAttempt((old) => old + 1), []);
  const { value, error } = last;
  const isStale = last.subject !== subject || error !== undefined;
  return { value, error, isLoading: last.question !== question, isStale, askAgain };
}

export function useInterval(callback: (() => void) | null, milliseconds: number): void {
  useEffect(() => {
    const timer = callback
      ? setInterval(() => document.hidden || callback(), milliseconds)
      : undefined;
    return () => clearInterval(timer);
  }, [callback, milliseconds]);
}

export function useMedia(query: string): boolean {
  const [matches, setMatches] = useState(() => matchMedia(query).matches);
  useEffect(() => {
    const media = matchMedia(query);
    const update = () => setMatches(media.matches);
    media.addEventListener("change", update);
    return () => media.removeEventListener("change", update);
  }, [query]);
  return matches;
}

/** Zero until the element has been laid out. */
export function useWidth(element: RefObject<Element | null>): number {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const measure = () => setWidth(element.current?.clientWidth ?? 0);
    const observer = new ResizeObserver(measure);
    if (element.current) observer.observe(element.current);
    measure();
    return () => observer.disconnect();
  }, [element]);
  return width;
}

/** Clears the canvas, and gives it one unit for each CSS pixel. */
export function beginDrawing(
  canvas: HTMLCanvasElement,
  width: number,
  height: number,
): CanvasRenderingContext2D {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d") as CanvasRenderingContext2D;
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}
