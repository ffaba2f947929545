"use client";

import { useEffect, useInsertionEffect, useMemo, useRef, useSyncExternalStore } from "react";
import { holderOf } from "./claims.js";
import { MirrorStore } from "./mirror-store.js";

/**
 * `storage`, such as sessionStorage, keeps the copy across a reload.
 * @typedef {Omit<import("./mirror.js").MirrorOptions, "signal" | "saved"> & {storage?: import("./mirror-store.js").Shelf}} UseMirrorOptions
 */

/**
 * Keeps a copy of one table for as long as a component is mounted. It starts anew if the URL or the request comes to mean something else.
 * @template [Row=any]
 * @param {string | URL | null | undefined} url Without one it stays "loading".
 * @param {UseMirrorOptions} [options]
 * @returns {import("./mirror-store.js").MirrorState<Row>}
 */
export function useMirror(url, options = {}) {
  const latest = useRef(options);
  useInsertionEffect(() => {
    latest.current = options;
  });
  const { request, token, transport } = options;
  const key = JSON.stringify([url, request], (_, value) => (typeof value === "bigint" || value === undefined ? `${typeof value} ${value}` : value));
  const holder = typeof token === "string" ? holderOf(token) : typeof token;
  // Nothing runs before React subscribes, so a render that is thrown away leaves nothing behind.
  const store = useMemo(() => new MirrorStore(url, key, () => latest.current), [key, holder, transport]);
  useEffect(() => store.renew(), [store, token]);
  return useSyncExternalStore(store.subscribe, store.read, store.read);
}
