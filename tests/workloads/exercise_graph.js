// Added to a flame graph: clicks a frame, resets the zoom, searches, and records what happened.
window.addEventListener("load", () => setTimeout(() => {
    const frame = name => [...document.querySelectorAll("#frames > g")]
        .find(group => group.querySelector("title").textContent.startsWith(name + " ("));
    const box = name => frame(name).querySelector("rect");
    const width = name => Math.round(parseFloat(box(name).getAttribute("width")));
    const click = element => element.dispatchEvent(new MouseEvent("click", { bubbles: true }));

    const seen = { before: width("leaf") };
    const top = name => parseFloat(box(name).getAttribute("y"));
    seen.growsDownwards = top("all") < top("main") && top("main") < top("leaf");
    click(box("leaf"));
    seen.callerShown = !frame("all").classList.contains("hide");
    seen.zoomed = width("leaf");
    seen.label = frame("leaf").querySelector("text").textContent;
    seen.otherHidden = frame("prologue").classList.contains("hide");
    click(document.getElementById("unzoom"));
    seen.reset = width("leaf");

    const colour = box("leaf").getAttribute("fill");
    window.prompt = () => "^leaf ";
    click(document.getElementById("search"));
    seen.highlighted = box("leaf").getAttribute("fill") !== colour;
    seen.resultInView = document.getElementById("matched").getBBox().y < top("all");
    seen.matched = parseFloat(document.getElementById("matched").textContent.split(" ")[1]);

    const result = document.createElementNS("http://www.w3.org/2000/svg", "desc");
    result.textContent = "SEEN" + JSON.stringify(seen) + "NEES";
    document.documentElement.append(result);
}));
