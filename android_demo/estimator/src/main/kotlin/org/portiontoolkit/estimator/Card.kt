package org.portiontoolkit.estimator

import org.json.JSONArray
import org.json.JSONObject

/** Everything that an app knows about its model. It travels inside the model's file. */
class Card(json: String) {
    /** An app acts on its [kind], such as `amount`. [of] names the output that it belongs to, as an interval's end does. */
    class Output(val name: String, val shape: List<Int>, val kind: String, val unit: String = "", val of: String? = null)

    /** A dataset or pretrained model that went into the weights. */
    class Source(val name: String, val licence: String, val credit: String)

    private val card = JSONObject(json)
    private val format = card.getInt("format_version")

    init {
        require(format <= FORMAT_VERSION) { "The model is newer than this app. Bundle it again." }
        require(card.getString("kind") == "dish") { "This app cannot show a model of kind \"${card.get("kind")}\"." }
    }

    private val inputs = card.objects("inputs").associate { it.getString("name") to it.shape() }
    val outputs = card.objects("outputs").map { if (format < 3) byName(it) else declared(it) }
    val imageSize = inputs.getValue("image").let { Size(it[2], it[1]) }
    val takesFrameWidth = "frame_width_cm" in inputs
    val quantities = outputs.filter { it.kind == "amount" }.map { it.name }
    val classes = card.getJSONArray("classes").items(JSONArray::getString)
    val limits = card.getJSONArray("limits").items(JSONArray::getString)
    val precision: String = card.getJSONObject("exported").getString("precision")
    val sources = (card.objects("training_data") + card.objects("pretrained")).map {
        Source(it.getString("name"), it.getString("licence"), it.getString("credit"))
    }

    /** The first output of this kind, or the one that belongs to the output [of]. */
    fun output(kind: String, of: String? = null) = outputs.find { it.kind == kind && (of == null || it.of == of) }

    private fun declared(port: JSONObject) =
        Output(port.getString("name"), port.shape(), port.getString("kind"), port.optString("unit"), port.opt("of") as? String)

    /** Formats 1 and 2 knew an output by its name alone. */
    private fun byName(port: JSONObject): Output {
        val name = port.getString("name")
        val ending = name.substringAfterLast('_')
        val shape = port.shape()
        return when {
            card.getJSONObject("means").has(name) -> Output(name, shape, "amount", ending.replace("ml", "mL"))
            ending == "low" -> Output(name, shape, "lower_bound", of = name.substringBeforeLast('_'))
            ending == "high" -> Output(name, shape, "upper_bound", of = name.substringBeforeLast('_'))
            else -> Output(name, shape, if (name == "mass_map") "amount_map" else name)
        }
    }

    private fun JSONObject.shape() = getJSONArray("shape").items(JSONArray::getInt)

    private companion object {
        const val FORMAT_VERSION = 3
    }
}

internal fun <T> JSONArray.items(read: JSONArray.(Int) -> T): List<T> = List(length()) { read(it) }

internal fun JSONObject.objects(key: String): List<JSONObject> = getJSONArray(key).items(JSONArray::getJSONObject)
