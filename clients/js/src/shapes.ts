// What the API takes and answers. The names are the API's own.

export type Route =
  | "recommendations"
  | "similar-items"
  | "bought-together"
  | "buy-again"
  | "popular-items"
  | "trending-items"
  | "newest-items"
  | "rerank";

/** Whom a list is for. A token names its user by itself. */
export interface Person {
  user_id?: string;
  recent?: string[];
  feature?: string[];
}

export interface Filters {
  n?: number;
  category?: string[];
  attribute?: string[];
  exclude?: string[];
  scenario?: string;
}

export interface ListOptions extends Filters {
  /** One id for `similar-items`, and an array for `bought-together`. */
  item_id?: string | string[];
  item_ids?: string[];
  relevance?: number[];
  fields?: string[];
  include_seen?: boolean;
  fallback?: boolean;
  variety?: number;
  days?: number;
  elsewhere?: number;
  cursor?: string;
}

export interface Row extends ListOptions {
  route: Route;
}

export interface Item {
  item_id: string;
  title: string;
  score: number;
  source: string;
  reason: string;
  [field: string]: unknown;
}

export interface Answer {
  answer_id: string;
  items: Item[];
  elsewhere?: Item[];
  social: "ready" | "pending" | "unavailable" | "not_linked";
  variant?: string;
  next_cursor: string | null;
}

export interface Value {
  value: string | number | boolean;
  score: number;
}

export interface Prospect {
  user_id: string;
  score: number;
}

export interface Feedback {
  item_id: string;
  /** A page may not send `purchase` or `return`. */
  type: string;
  user_id?: string;
  answer_id?: string;
  value?: number;
  quantity?: number;
  timestamp?: string;
  /** This and the rest are for a server only. */
  order_id?: string;
  line_id?: string;
  price?: number;
  comment?: string;
}

export interface Token {
  token: string;
  user_id: string;
}

export interface Problem {
  status?: number;
  code?: string;
  detail?: string;
  errors?: { row?: number; field: string; detail: string }[];
}
