package org.portiontoolkit.estimator

import kotlin.math.abs
import kotlin.math.max
import kotlin.math.min
import kotlin.math.roundToInt

data class Size(val width: Int, val height: Int) {
    val long get() = max(width, height)
    val short get() = min(width, height)
}

/**
 * The resize rule: a portrait is turned a quarter clockwise, and the whole frame is fitted with an antialiased bilinear
 * filter and centred on black. Android's own scaling skips pixels, and a crop or a stretch would change the portion.
 */
internal class Fit(val photo: Size, val frame: Size) {
    private val wide = photo.long * frame.height >= photo.short * frame.width
    val turned = photo.height > photo.width
    val width = if (wide) frame.width else rounded(photo.long * frame.height, photo.short)
    val height = if (wide) rounded(photo.short * frame.width, photo.long) else frame.height
    val left = (frame.width - width) / 2
    val top = (frame.height - height) / 2

    /** The model's input: RGB bytes, row by row. [argb] gives a part of the upright photo as opaque pixels. */
    fun apply(argb: (left: Int, top: Int, width: Int, height: Int) -> IntArray): ByteArray {
        val long = photo.long
        val columns = IntArray(width * photo.short)
        val most = max(1, STRIP / long)
        for (first in 0 until photo.short step most) {
            val lines = min(most, photo.short - first)
            val strip =
                if (turned) resample(argb(first, 0, lines, long), (long - 1) * lines, -lines, 1, long, lines, width)
                else resample(argb(0, first, long, lines), 0, 1, long, long, lines, width)
            for (x in 0 until width) strip.copyInto(columns, x * photo.short + first, x * lines, (x + 1) * lines)
        }
        val rgb = ByteArray(3 * frame.width * frame.height)
        resample(columns, 0, 1, photo.short, photo.short, width, height).forEachIndexed { n, pixel ->
            val at = 3 * ((top + n / width) * frame.width + left + n % width)
            for (channel in 0..2) rgb[at + channel] = (pixel shr 16 - 8 * channel).toByte()
        }
        return rgb
    }
}

private const val STRIP = 1024 * 1024 // pixels on the heap at once, which would not hold a large photo
private const val BITS = 22 // of the filter's fixed-point weights, as in training

private fun rounded(dividend: Int, divisor: Int) = max(1, (2 * dividend + divisor) / (2 * divisor))

/** Filter each of [lines] lines from [length] pixels to [target]. The result is transposed: [target] rows of [lines]. */
private fun resample(source: IntArray, start: Int, along: Int, across: Int, length: Int, lines: Int, target: Int): IntArray {
    val result = IntArray(target * lines)
    val scale = length.toDouble() / target
    val reach = max(scale, 1.0)
    for (n in 0 until target) {
        val centre = (n + 0.5) * scale
        val first = max(0, (centre - reach + 0.5).toInt())
        val count = min(length, (centre + reach + 0.5).toInt()) - first
        val tent = DoubleArray(count) { max(0.0, 1 - abs(first + it + 0.5 - centre) / reach) }
        val total = tent.sum()
        val weights = IntArray(count) { (tent[it] / total * (1 shl BITS)).roundToInt() }
        for (line in 0 until lines) {
            var red = 1 shl BITS - 1
            var green = red
            var blue = red
            var at = start + line * across + first * along
            for (weight in weights) {
                red += weight * (source[at] shr 16 and 255)
                green += weight * (source[at] shr 8 and 255)
                blue += weight * (source[at] and 255)
                at += along
            }
            result[n * lines + line] = (level(red) shl 16) or (level(green) shl 8) or level(blue)
        }
    }
    return result
}

private fun level(sum: Int) = min(255, sum shr BITS)
