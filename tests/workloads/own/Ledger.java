// The dependency of `Main.java`.
package org.books;

import java.util.TreeMap;

public class Ledger {
    public static int balance(int orders) {
        TreeMap<String, Integer> prices = new TreeMap<>();
        for (int order = 0; order < orders; order++) prices.put(Integer.toString(order), order);
        return prices.size();
    }
}
